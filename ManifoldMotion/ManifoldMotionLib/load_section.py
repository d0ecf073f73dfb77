from typing import Any

import qt

from respmotion.jobs.wording import in_lines
from respmotion.settings.base import settings_of
from respmotion.settings.reconstruct import ScanSettings
from respmotion_slicer.logic import Report
from respmotion_slicer.messages import explained
from respmotion_slicer.source_section import SourceSection

_TYPING_MS = 400


class LoadSection(SourceSection):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel)
        self._series, self._series_label, self._names = qt.QComboBox(), qt.QLabel("Series:"), [""]
        self._series.toolTip = "The folder holds several series, which are never mixed unasked."
        self.rows.addRow(self._series_label, self._series)
        self.on_edit(self._series, "activated(int)", self._choose_series)
        self._reader = self.add_runner("", self.logic.describe, self._described)
        self._reader.failed = self._unreadable
        self.add_form(ScanSettings, without=["series"])
        self._asked: list[Any] = [None]
        self._pause = qt.QTimer()
        self._pause.setSingleShot(True)
        self._pause.connect("timeout()", self._reader.start)
        self._list([])

    def describe(self) -> None:
        asked = [self.state.source, *(self.state[spec.name] for spec in settings_of(ScanSettings))]
        if asked == self._asked:
            return
        if asked[0] != self._asked[0]:
            self._list([])
        self._asked = asked
        self._pause.stop()
        self._reader.cancel()
        self.found.text = (
            "Choose a scan in which each slice was imaged many times." if asked[0] is None else "Reading..."
        )
        if asked[0] is not None:
            self._pause.start(_TYPING_MS)

    def _described(self, found: Report) -> None:
        self._list(found.get("series", []))
        self.found.text = (
            "There are several series: choose one." if found["timing"] is None else "\n".join(in_lines(found))
        )

    def _unreadable(self, error: Exception) -> None:
        self.found.text = explained(error)

    def _list(self, series: list[Report]) -> None:
        self._names = ["", *(one["series"] for one in series), "all"]
        titles = ["{series}: {modality} {description}, {images} images".format(**one) for one in series]
        self._series.clear()
        self._series.addItems(["Choose...", *titles, "All, as parts of one scan"])
        self._series.currentIndex = (
            self._names.index(self.state["series"]) if self.state["series"] in self._names else 0
        )
        self._series.visible = self._series_label.visible = len(series) > 1

    def _choose_series(self, index: int) -> None:
        self.state["series"] = self._names[index]

    def stop(self) -> None:
        super().stop()
        self._pause.stop()
