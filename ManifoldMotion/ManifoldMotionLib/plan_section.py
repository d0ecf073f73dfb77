from typing import Any

import qt
import slicer

from ManifoldMotionLib.scrubber import SUMMARY
from respmotion.settings.reconstruct import BinSettings, PlanSettings
from respmotion_slicer.scene import MASK_KINDS, Node
from respmotion_slicer.section import Section
from respmotion_slicer.tasks import Task


class PlanSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Plan", collapsed=True)
        tip = "Optional: the target, drawn on the frame that is shown, or on the one named below."
        self.add_selector("Contour:", "Contour", MASK_KINDS, tip)
        self.add_form(PlanSettings, without=["contour", "dicom_of", "format"])
        self.add_folder(
            "Also save in:", "plan_output", "Optional: a new or empty folder for the files and DICOM."
        )
        self._dicom = qt.QCheckBox()
        self._dicom.toolTip = "Also write each bin as a DICOM series. The scan must be chosen under Load."
        self.rows.addRow("DICOM:", self._dicom)
        self.add_runner("Prepare for planning", self._plan, self._planned)
        self.add_runner("Fuse the bins in Virtual Breath-Hold", self._bins, self._hand_over)
        self._summary = self.add_summary()

    def _plan(self) -> Task[Node]:
        contour, output = self.state.reference("Contour"), self.state["plan_output"]
        return self.logic.plan(None, contour, output, self._dicom.checked)

    def _planned(self, bins: Node) -> None:
        self.state.refer("Plan", bins)
        motion = bins.GetNodeReference("Motion")
        self.logic.required().show(motion and motion.GetNodeReference("Chart"))

    def _bins(self) -> Task[Node]:
        return self.logic.to_sequence(self.state.settings(BinSettings))

    def _hand_over(self, bins: Node) -> None:
        slicer.util.getModuleLogic("VirtualBreathHold").state.source = bins
        slicer.util.selectModule("VirtualBreathHold")

    def refresh(self) -> None:
        super().refresh()
        bins = self.state.reference("Plan")
        self.box.enabled = bool(self.logic.current)
        self._summary.show(bins and bins.GetAttribute(SUMMARY))
