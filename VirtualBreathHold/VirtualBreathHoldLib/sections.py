from typing import Any

import vtk

from respmotion.jobs.report import in_words
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.train import TrainSettings
from respmotion_slicer.installs import offer_torch
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import MASK_KINDS, Node
from respmotion_slicer.section import Section
from respmotion_slicer.tasks import Task
from VirtualBreathHoldLib.result_nodes import MARK, SUMMARY, show


class FuseSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Fuse")
        tip = "Optional: organs drawn on one frame, or a sequence of them. Without it, the moving organs are found."
        self.add_selector("Segmentation:", "Mask", MASK_KINDS, tip)
        self.add_folder("Also save in:", "output", "Optional: a new or empty folder for the files and DICOM.")
        self.add_form(BreathholdSettings, without=["mask", "save_fields", "compact_fields"])
        self.add_runner("Fuse", self._fuse, show)

    def _fuse(self) -> Task[Node] | None:
        ready = not self.state.settings(BreathholdSettings).needs_torch or offer_torch("A network")
        return self.logic.fuse() if ready else None


class TrainSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Train an organ network", collapsed=True)
        self.add_label().text = (
            "Learns to outline the organs from the series and the segmentation chosen above."
        )
        self.add_folder("Save the network in:", "train_output", "A new or empty folder.")
        self.add_form(TrainSettings, without=["mask", "series"], prefix="train_")
        self.add_runner(
            "Train", lambda: self.logic.train() if offer_torch("Training") else None, self._trained
        )
        self._outcome = self.add_summary()

    def _trained(self, report: Report) -> None:
        self._outcome.show(
            f"{in_words(report)}\nThe next fusion will use this network in place of the segmentation."
        )


class ResultSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Result")
        kind = "vtkMRMLScalarVolumeNode"
        self.add_selector("Result:", "Result", [kind], "Each fusion adds one.", self._choose).addAttribute(
            kind, MARK
        )
        self._summary = self.add_summary()
        self._show = self.add_runner("Show side by side", lambda: show(self.state.reference("Result")))
        self._displays: list[Node] = []

    def _choose(self, fused: Node | None) -> None:
        self.state.refer("Result", fused)
        if fused:
            show(fused)

    def refresh(self) -> None:
        super().refresh()
        fused = self.state.reference("Result")
        self._summary.show(fused and fused.GetAttribute(SUMMARY))
        self._show.button.enabled = bool(fused)
        self.panel.removeObservers(self._share_window)
        pair = [fused, fused.GetNodeReference("Reference")] if fused else []
        self._displays = [node.GetDisplayNode() for node in pair if node and node.GetDisplayNode()]
        for display in self._displays:
            self.panel.addObserver(display, vtk.vtkCommand.ModifiedEvent, self._share_window)

    def _share_window(self, changed: Node, _: str) -> None:
        """Noise looks larger in a narrower window, so the comparison is fair only in one."""
        for display in self._displays:
            if (display.GetWindow(), display.GetLevel()) != (changed.GetWindow(), changed.GetLevel()):
                display.SetWindowLevel(changed.GetWindow(), changed.GetLevel())
