"""What a tracked scan says of itself: how the patient shifted, and whether the positions can be relied on."""

from collections import Counter

import numpy as np
from scipy import ndimage

from respmotion.jobs.report import Report
from respmotion.tracking.causes import Cause, variances_by_cause
from respmotion.tracking.joint import JointTracker
from respmotion.values.motion import TOLERATED_BOUND_MM

_MOST_CORRUPT = 0.1
_WORTH_TELLING_MM = 1.5  # a smaller shift may be an error of the breathing model
_LASTING = 5  # slices, whose median shift leaves out a cough
_EXPLAINED_EVERY = 5  # of the frames with a wide bound, since that takes as long as tracking them
_ADVICE = {
    Cause.PREDICTION: "This breathing cannot be predicted so far ahead: shorten --latency, or take slices faster.",
    Cause.MISFIT: "The slices do not fit the model: look for artefacts or a changed posture, and calibrate again.",
    Cause.SHIFT: "The patient keeps moving: settle them, and calibrate again.",
    Cause.STATE: "The slices show too little of the breathing: place them across the diaphragm.",
    Cause.DEPTH: "Breaths are deeper than in the calibration: calibrate on such breaths, or coach the patient.",
    Cause.THROUGH_THE_SLICES: "Motion through the slices is not seen: use sagittal slices with one coronal.",
    Cause.PLACE: "The target lies where organs slide or move through the slices: use sagittal slices, close together.",
}


class Review:
    """Watches a tracker slice by slice, and then reports."""

    def __init__(self, tracker: JointTracker, points: np.ndarray, latency: float) -> None:
        self._tracker, self._points, self._latency = tracker, points, latency
        self._start = tracker.shift.mm
        self._shifts: list[np.ndarray] = []
        self._corrupt: list[bool] = []
        self._wide = np.zeros(len(points), int)  # frames over the tolerated bound
        self._causes = [Counter[Cause]() for _ in points]

    def note(self, bounds: np.ndarray) -> None:
        """After each slice, with the bound of each point."""
        self._shifts.append(self._tracker.shift.mm - self._start)
        self._corrupt.append(self._tracker.latest.corrupt)
        wide = bounds > TOLERATED_BOUND_MM
        self._wide += wide
        worst = self._wide.argmax()
        if wide[worst] and (self._wide[worst] % _EXPLAINED_EVERY == 0 or not self._causes[worst]):
            variances = variances_by_cause(self._tracker, self._points[worst], self._latency)
            self._causes[worst][max(variances, key=variances.__getitem__)] += 1

    def report_to(self, report: Report, frames: range) -> None:
        self._tell_shifts(report, frames)
        self._check_slices(report, frames)
        self._check_bounds(report, frames)

    def _tell_shifts(self, report: Report, frames: range) -> None:
        shifts = ndimage.median_filter(self._shifts, (_LASTING, 1), mode="mirror")
        sizes, before = np.linalg.norm(shifts, axis=1), self._tracker.calibration_shift_mm
        report.add(
            shift_mm=shifts[-1].round(2).tolist(),
            largest_shift_mm=round(float(sizes.max()), 2),
            calibration_shift_mm=round(before, 2),
        )
        if before > _WORTH_TELLING_MM:
            report.say(
                f"The patient shifted by {before:.1f} mm during the calibration, which was allowed for."
            )
        if sizes.max() > _WORTH_TELLING_MM:
            first = frames[int((sizes > _WORTH_TELLING_MM).argmax())]
            left, back, up = shifts[-1]
            report.say(
                f"From frame {first} the patient shifted by up to {sizes.max():.1f} mm, which the positions include. "
                f"At the end: {left:+.1f} mm left, {back:+.1f} mm posterior, {up:+.1f} mm superior."
            )

    def _check_slices(self, report: Report, frames: range) -> None:
        corrupt = np.array(frames)[self._corrupt]
        detail = f"{len(corrupt)} of {len(frames)} slices did not fit the model and were not used"
        detail += f", the first at frame {corrupt[0]}." if len(corrupt) else "."
        passed = len(corrupt) <= _MOST_CORRUPT * len(frames)
        report.check("Confidence", passed, detail if passed else f"{detail} {_ADVICE[Cause.MISFIT]}")

    def _check_bounds(self, report: Report, frames: range) -> None:
        worst = int(self._wide.argmax())
        count = int(self._wide[worst])
        detail = (
            f"Point {worst} has a bound over {TOLERATED_BOUND_MM:g} mm in {count} of {len(frames)} frames."
        )
        passed = count <= len(frames) / 2
        if not passed:
            detail += " " + _ADVICE[self._causes[worst].most_common(1)[0][0]]
        report.check("Error bound", passed, detail)
