from typing import Any

import vtk

from respmotion.settings.breathhold import BreathholdSettings
from respmotion_slicer.scene import MASK_KINDS, Node
from respmotion_slicer.section import Section
from VirtualBreathHoldLib.result_nodes import MARK, SUMMARY, show


class FuseSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Fuse")
        tip = "Optional: organs drawn on one frame, or a sequence of them. Without it, the moving organs are found."
        self.add_selector("Segmentation:", "Mask", MASK_KINDS, tip)
        self.add_folder("Also save in:", "output", "Optional: a new or empty folder for the files and DICOM.")
        self.add_form(BreathholdSettings, without=["mask", "save_fields", "compact_fields"])
        self.add_runner("Fuse", self.logic.fuse, show)


class ResultSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Result")
        kind = "vtkMRMLScalarVolumeNode"
        self.add_selector("Result:", "Result", [kind], "Each fusion adds one.", self._choose).addAttribute(
            kind, MARK
        )
        self._summary = self.add_label()
        self._show = self.add_runner("Show side by side", lambda: show(self.state.reference("Result")))
        self._displays: list[Node] = []

    def _choose(self, fused: Node | None) -> None:
        self.state.refer("Result", fused)
        if fused:
            show(fused)

    def refresh(self) -> None:
        super().refresh()
        fused = self.state.reference("Result")
        self._summary.text = (fused and fused.GetAttribute(SUMMARY)) or ""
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
