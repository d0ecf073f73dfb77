from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from respmotion_slicer.panel import Panel
from respmotion_slicer.startup import add_sample
from VirtualBreathHoldLib.logic import FusionLogic


class VirtualBreathHold(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Virtual Breath-Hold"
        parent.categories = ["Sequences"]
        parent.dependencies = ["ManifoldMotion", "Tables"]
        parent.contributors = ["RespiratoryMotion contributors"]
        parent.helpText = (
            "Fuses a free-breathing CT or MR series, a slice-by-slice scan or its reconstruction into one "
            "sharp, quiet volume. Choose the input and press Fuse. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = "Builds on Rian Atri's paper Virtual Breath-Hold."

    def setup(self) -> None:
        add_sample(
            "VirtualBreathHold", "Breathing volumes", Path(self.resourcePath("Icons/VirtualBreathHold.png"))
        )


class VirtualBreathHoldLogic(FusionLogic):
    pass


class VirtualBreathHoldWidget(Panel):
    def setup(self) -> None:
        from respmotion_slicer.source_section import SourceSection
        from VirtualBreathHoldLib.sections import FuseSection, ResultSection, TrainSection

        Panel.setup(self)
        self.build(VirtualBreathHoldLogic(), SourceSection, FuseSection, ResultSection, TrainSection)


class VirtualBreathHoldTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_fusion()

    def test_fusion(self) -> None:
        from VirtualBreathHoldLib.selftest import check_fusion

        check_fusion(self, VirtualBreathHoldLogic())
        self.delayDisplay("Test passed")
