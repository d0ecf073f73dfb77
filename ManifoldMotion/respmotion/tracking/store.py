"""A tracker as one file, from which it goes on exactly where it was."""

from pathlib import Path

from respmotion.io.archives import opening, read_archive, scan_as_arrays, scan_from_arrays, write_archive
from respmotion.tracking.aamm import AutoadaptiveModel
from respmotion.tracking.base import Tracker
from respmotion.tracking.joint import JointTracker

FORMAT_VERSION = 2  # 1 has no shift of the patient, and no bounds


def save_tracker(tracker: Tracker, path: Path | str) -> None:
    arrays = scan_as_arrays(tracker.exhale) | tracker.as_arrays() | {"method": tracker.METHOD}
    write_archive(Path(path), arrays, FORMAT_VERSION)


def load_tracker(path: Path | str) -> Tracker:
    with opening("the tracker", path):
        saved = read_archive(Path(path).read_bytes(), FORMAT_VERSION)
        load = {"joint": JointTracker.from_arrays, "aamm": AutoadaptiveModel.from_arrays}[
            str(saved["method"])
        ]
        return load(scan_from_arrays(saved), saved)
