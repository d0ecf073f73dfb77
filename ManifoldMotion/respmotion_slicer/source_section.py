from pathlib import Path
from typing import Any

import ctk

from respmotion_slicer.forms import path_editor
from respmotion_slicer.scene import SERIES_KINDS
from respmotion_slicer.section import Section
from respmotion_slicer.state import DicomSeries, Source


class SourceSection(Section):
    """One input, from whichever of its rows was set last."""

    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Load")
        self._folder, self._file = (
            path_editor(ctk.ctkPathLineEdit.Dirs),
            path_editor(ctk.ctkPathLineEdit.Files),
        )
        self._folder.toolTip = "DICOM, searched with its subfolders, or numbered images."
        self._file.toolTip = "A 4D NRRD or NIfTI file, or an enhanced DICOM file."
        for label, editor in (("Folder:", self._folder), ("Or a file:", self._file)):
            self.rows.addRow(label, editor)
            self.on_edit(editor, "currentPathChanged(QString)", lambda text: self._choose(text or None))
        self.add_selector(
            "Or in the scene:",
            "Source",
            SERIES_KINDS,
            "A sequence, the volume that shows it, or a multi-volume.",
            self._choose,
        )
        self.phantom = self.add_runner("Use a phantom", self.logic.make_phantom)
        self.phantom.button.toolTip = "Simulates a scan to try the module with. Needs no network."
        self.found = self.add_label()

    def _choose(self, source: Source | None) -> None:
        self.state.source = source

    def refresh(self) -> None:
        super().refresh()
        text, editors = self.state["SourcePath"], (self._folder, self._file)
        holder = next(
            (editor for editor in editors if editor.currentPath == text), editors[Path(text).is_file()]
        )
        for editor in editors:
            if editor.currentPath != (wanted := text if editor is holder else ""):
                editor.currentPath = wanted
        self.describe()

    def describe(self) -> None:
        self.found.text = (
            "A series in the DICOM database." if isinstance(self.state.source, DicomSeries) else ""
        )
