"""Offers slice-by-slice scans in Slicer's DICOM browser. It runs on every series, so it reads few tags."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin

from respmotion_slicer.state import DicomSeries

_FEWEST_SAMPLES = 10
_FEWEST_FRAMES = 100  # in an enhanced file, whose positions the database does not list
_HALF_A_BREATH_S = 2.0
_LIKELY, _POSSIBLE = 1.02, 0.3  # above Slicer's multi-volume reader; below its plain one


class SliceScanPlugin(DICOMPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.loadType = "Free-breathing slices (ManifoldMotion)"
        self.tags.update(
            modality="0008,0060",
            position="0020,0032",
            time="0008,0032",
            sequence="0018,0020",
            frames="0028,0008",
            series="0020,000E",
        )

    def _value(self, file: str, tag: str) -> str:
        return slicer.dicomDatabase.fileValue(file, self.tags[tag])

    def examineForImport(self, fileLists: Sequence[Sequence[str]]) -> list[Any]:
        loadables = []
        for files in fileLists:
            if files and (confidence := self._confidence(files)):
                loadable = DICOMLoadable()
                loadable.files, loadable.confidence, loadable.selected = (
                    list(files),
                    confidence,
                    confidence == _LIKELY,
                )
                loadable.name = self.defaultSeriesNodeName(self._value(files[0], "series"))
                loadable.tooltip = "Opens ManifoldMotion, which sorts the slices into 4D MRI."
                loadables.append(loadable)
        return loadables

    def _confidence(self, files: Sequence[str]) -> float:
        if self._value(files[0], "modality") != "MR":
            return 0
        if (frames := self._value(files[0], "frames").strip()).isdecimal() and int(frames) > 1:
            return _POSSIBLE * (int(frames) * len(files) >= _FEWEST_FRAMES)
        by_position = defaultdict(list)
        for file in files:
            by_position[self._value(file, "position")].append(file)
        if len(by_position) < 2 or len(files) < _FEWEST_SAMPLES * len(by_position):
            return 0
        # Repeated volumes, as in fMRI or perfusion, are others' to load. Ours take longer than they hold still.
        try:
            firsts = [
                min(_seconds(self._value(file, "time")) for file in own) for own in by_position.values()
            ]
            timed = len({self._value(file, "time") for file in files}) > 0.9 * len(files)
        except ValueError:
            return _POSSIBLE
        slow = max(firsts) - min(firsts) > _HALF_A_BREATH_S
        return _LIKELY if timed and slow and "EP" not in self._value(files[0], "sequence") else _POSSIBLE

    def load(self, loadable: Any) -> bool:
        slicer.util.getModuleLogic("ManifoldMotion").state.source = DicomSeries(
            self._value(loadable.files[0], "series")
        )
        if slicer.util.mainWindow():
            slicer.util.selectModule("ManifoldMotion")
        return True


def _seconds(time: str) -> float:
    return int(time[:2]) * 3600 + int(time[2:4]) * 60 + float(time[4:])
