cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(RespiratoryMotion)

# example.org stands in until the repository is public: see docs/development.md.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerRespiratoryMotion")
set(EXTENSION_CONTRIBUTORS "RespiratoryMotion contributors")
set(EXTENSION_DESCRIPTION "Sorts slices taken in free breathing into 4D MRI, and fuses a free-breathing CT or MR series into one sharp, quiet volume.")
set(EXTENSION_ICONURL "https://example.org/SlicerRespiratoryMotion/Resources/RespiratoryMotion.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerRespiratoryMotion/Resources/Screenshots/ManifoldMotion.png https://example.org/SlicerRespiratoryMotion/Resources/Screenshots/VirtualBreathHold.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ManifoldMotion)
add_subdirectory(VirtualBreathHold)
install(DIRECTORY Resources/Batch DESTINATION ${Slicer_INSTALL_SHARE_DIR}/${PROJECT_NAME} COMPONENT RuntimeLibraries)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
