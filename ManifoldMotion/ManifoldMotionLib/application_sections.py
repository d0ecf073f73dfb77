"""Ultrasound and PET. Their inputs are sequences in the scene, as Add Data and the DICOM module load them."""

from functools import partial
from typing import Any

from ManifoldMotionLib.application_logic import VIEW_ROLES
from ManifoldMotionLib.application_nodes import show_comparison
from ManifoldMotionLib.scrubber import SUMMARY
from respmotion.settings.compound import GatingSettings
from respmotion.settings.pet import PetSettings
from respmotion_slicer.scene import SERIES_KINDS, Node
from respmotion_slicer.section import Section


class _Application(Section):
    def finish(self, button: str, start: Any, role: str) -> None:
        self.add_runner(button, start, show_comparison)
        self._role, self._summary = role, self.add_summary()

    def refresh(self) -> None:
        super().refresh()
        result = self.state.reference(self._role)
        self._summary.show(result and result.GetAttribute(SUMMARY))


class CompoundSection(_Application):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Compound ultrasound", collapsed=True)
        for number, role in enumerate(VIEW_ROLES):
            tip = "A free-breathing sequence. Two views will do."
            self.add_selector(f"View {number}:", role, SERIES_KINDS, tip, partial(self._choose, role))
        self.add_form(GatingSettings, prefix="compound_")
        self.finish("Compound", self.logic.compound, "Compounded")

    def _choose(self, role: str, view: Node | None) -> None:
        if view is not self.state.reference(role):
            self.state["compound_inhale_frame"] = ""  # it was a frame of the earlier views
        self.state.refer(role, view)


class PetSection(_Application):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Correct PET", collapsed=True)
        self.add_selector("PET gates:", "Gates", SERIES_KINDS, "A sequence with a volume for each gate.")
        self.add_folder(
            "Or their folder:", "pet_folder", "DICOM, whose headers also give each gate's duration."
        )
        self.add_selector(
            "Motion:", "Motion", SERIES_KINDS, "Gated MR or CT. Without it, the aligned result above."
        )
        self.add_selector(
            "Lesion:", "Lesion", ["vtkMRMLMarkupsFiducialNode"], "Optional: a point for the profiles."
        )
        self.add_form(
            PetSettings, without=["motion", "point", "save_fields", "format", "series"], prefix="pet_"
        )
        self.finish("Correct", self.logic.correct_pet, "Corrected")
