slicerMacroBuildScriptedModule(
  NAME VirtualBreathHold
  SCRIPTS
    VirtualBreathHold.py
    VirtualBreathHoldLib/__init__.py
    VirtualBreathHoldLib/logic.py
    VirtualBreathHoldLib/result_nodes.py
    VirtualBreathHoldLib/sections.py
    VirtualBreathHoldLib/selftest.py
  RESOURCES
    Resources/Icons/VirtualBreathHold.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT VirtualBreathHold.py)
endif()
