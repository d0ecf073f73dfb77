"""Offers slice-by-slice scans in Slicer's DICOM browser. It runs on every series, so it reads few tags.

The reader with the highest confidence takes a series, and ours shows no image until the scan is aligned. So it outbids
Slicer's readers only if the tags show that slices were repeated for the sake of breathing, and for no other reason.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin

from respmotion_slicer.state import DicomSeries

_FEWEST_SAMPLES = 10
_FEWEST_FRAMES = 100  # in an enhanced file, whose positions the database does not list
_BREATH_S = 4.0
_SLICE_INTERVALS_S = (0.08, 2.5)  # from the quickest single-shot slice to one in every second heartbeat
_HEARTBEAT_MS = (200, 2500)  # the span of trigger times in a cardiac cine
_DAY_S = 86400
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
            contrastAgent="0018,0010",
            acquisitionType="0018,0023",
            echoTime="0018,0081",
            inversionTime="0018,0082",
            triggerTime="0018,1060",
            flipAngle="0018,1314",
        )

    def _value(self, file: str, tag: str) -> str:
        return slicer.dicomDatabase.fileValue(file, self.tags[tag]).strip()

    def examineForImport(self, fileLists: Sequence[Sequence[str]]) -> list[Any]:
        loadables = []
        for files in fileLists:
            if files and (confidence := self._confidence(files)):
                loadable = DICOMLoadable()
                loadable.files = list(files)
                loadable.confidence = confidence
                loadable.selected = confidence == _LIKELY
                loadable.name = self.defaultSeriesNodeName(self._value(files[0], "series"))
                loadable.tooltip = "Opens ManifoldMotion, which sorts the slices into 4D MRI."
                loadables.append(loadable)
        return loadables

    def _confidence(self, files: Sequence[str]) -> float:
        if self._value(files[0], "modality") != "MR":
            return 0
        if (frames := self._value(files[0], "frames")).isdecimal() and int(frames) > 1:
            return _POSSIBLE if int(frames) * len(files) >= _FEWEST_FRAMES else 0
        by_position = defaultdict(list)
        for file in files:
            by_position[self._value(file, "position")].append(file)
        if len(files) < _FEWEST_SAMPLES * len(by_position):
            return 0
        if len(by_position) == 1:
            return _POSSIBLE  # a plain cine, which plays as it is
        repeats = max(by_position.values(), key=len)
        try:
            ours = not self._has_another_purpose(repeats) and self._runs_through_breaths(files, repeats)
        except ValueError:  # a time is missing or malformed
            return _POSSIBLE
        return _LIKELY if ours else _POSSIBLE

    def _has_another_purpose(self, repeats: Sequence[str]) -> bool:
        """From the images of one position: fMRI, diffusion, contrast uptake, a parameter map or a cardiac cine."""
        first = repeats[0]
        if "EP" in self._value(first, "sequence") or self._value(first, "acquisitionType") == "3D":
            return True
        if self._value(first, "contrastAgent").upper() not in ("", "NO", "NONE"):
            return True
        for tag in ("echoTime", "inversionTime", "flipAngle"):
            if len({self._value(file, tag) for file in repeats}) > 1:
                return True
        # A gated scan of ours has one trigger time. Some scanners put the time since the start there.
        triggers = [float(self._value(file, "triggerTime") or 0) for file in repeats]
        return _HEARTBEAT_MS[0] < max(triggers) - min(triggers) < _HEARTBEAT_MS[1]

    def _runs_through_breaths(self, files: Sequence[str], repeats: Sequence[str]) -> bool:
        """One slice follows another at a steady pace. Repeated volumes come in bursts, or share their times."""
        intervals = np.diff(self._times(files))
        usual = np.median(intervals)
        steady = _SLICE_INTERVALS_S[0] <= usual <= _SLICE_INTERVALS_S[1] and usual > intervals.mean() / 2
        return bool(steady and np.ptp(self._times(repeats)) > _BREATH_S)

    def _times(self, files: Sequence[str]) -> np.ndarray:
        """Sorted, in seconds, also across midnight."""
        clock = np.array([_seconds(self._value(file, "time")) for file in files])
        return np.sort((clock - clock[0] + _DAY_S / 2) % _DAY_S)

    def load(self, loadable: Any) -> bool:
        slicer.util.getModuleLogic("ManifoldMotion").state.source = DicomSeries(
            self._value(loadable.files[0], "series")
        )
        if slicer.util.mainWindow():
            slicer.util.selectModule("ManifoldMotion")
        return True


def _seconds(time: str) -> float:
    return int(time[:2]) * 3600 + int(time[2:4]) * 60 + float(time[4:])
