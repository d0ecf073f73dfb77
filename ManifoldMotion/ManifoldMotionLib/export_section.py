from pathlib import Path
from typing import Any

import ctk
import qt

from respmotion.errors import InputError
from respmotion.jobs.report import in_words
from respmotion.settings.reconstruct import ExportSettings
from respmotion_slicer.forms import path_editor
from respmotion_slicer.installs import offer
from respmotion_slicer.logic import Report
from respmotion_slicer.messages import warning_in
from respmotion_slicer.scene import Node
from respmotion_slicer.section import Section
from respmotion_slicer.tasks import Task


class ExportSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Export", collapsed=True)
        self.add_form(ExportSettings, without=["bins", "binning"])
        self.add_runner("Export to a sequence", self.logic.to_sequence, self._added)
        self._folder, self._picture = path_editor(ctk.ctkPathLineEdit.Dirs), qt.QCheckBox()
        self._folder.toolTip = "A new or empty folder. Nothing is overwritten."
        self._picture.toolTip = "Also write overview.png, which needs matplotlib."
        self.rows.addRow("Output folder:", self._folder)
        self.rows.addRow("Overview picture:", self._picture)
        self.add_runner("Export to files", self._to_files, self._written)
        self._outcome = self.add_summary()

    def _to_files(self) -> Task[Report] | None:
        if not (folder := Path(self._folder.currentPath).expanduser()).is_absolute():
            raise InputError("choose an output folder first")
        if self._picture.checked and not offer("matplotlib", "The overview picture"):
            return None
        return self.logic.to_files(folder, pictures=self._picture.checked)

    def _added(self, sequence: Node) -> None:
        added = f"'{sequence.GetName()}' holds {sequence.GetNumberOfDataNodes()} volumes."
        self._outcome.show("\n".join([added, *warning_in(self.logic.required().summary)]))

    def _written(self, report: Report) -> None:
        self._outcome.show(in_words(report))

    def refresh(self) -> None:
        super().refresh()
        self.box.enabled = bool(self.logic.current)
        if not self.logic.current:
            self._outcome.show(None)
