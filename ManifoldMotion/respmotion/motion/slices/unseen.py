"""What a position-by-position scan cannot measure, since it never sees one place at two times.

Creep, and a shift through the slices that found no posture, each get one more mode.
It moves nothing, but it widens the bounds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from respmotion.values import SliceScan
from respmotion.values.motion import MotionModel, Uncertainty

_CREEP_IN_A_MINUTE_MM = 0.7  # an assumed deviation; it grows with the root of the time
_SLICE_S = 0.3  # assumed, without times
_FEWEST, _DEGREE = 3, 2  # slices on either side of a shift; and of the polynomial in depth
_SUDDEN = 0.5  # of a step comes from one slice to the next
# A step is this many times the scatter about it. A steady drift reaches 3.5, so it counts only if large.
_CLEARLY, _LEAST_MM = 3.6, 0.8
_ROUGHLY, _LARGE_MM = 2.0, 1.5  # a large step need not be so clear
_UNDERSTATED = 3.0  # the reference has taken up much of the shift
USUAL_SHIFT_MM = 5.0


class ShiftThrough(NamedTuple):
    frame: int  # the first after it
    least_mm: float


def shifts_through(
    scan: SliceScan, across_mm: np.ndarray, depth: np.ndarray, usable: np.ndarray
) -> list[ShiftThrough]:
    """Where `across_mm` (frame,), each slice's reading of its place along the normal, steps within a position.

    A deep breath reads as a move too, so the step is fitted together with a parabola in the breath's `depth`.
    """
    found = []
    for position in scan.positions:
        frames = position.frames[usable[position.frames]]
        if (count := len(frames)) < 2 * _FEWEST + _DEGREE:
            continue
        before = np.arange(_FEWEST, count - _FEWEST + 1)
        columns = np.column_stack([across_mm[frames], np.arange(count)[:, None] >= before])
        breathing = np.vander(depth[frames], _DEGREE + 1)
        columns -= breathing @ np.linalg.lstsq(breathing, columns, rcond=None)[0]
        places, shapes = columns[:, 0], columns[:, 1:]
        balance = (shapes**2).sum(0) + 1e-9
        steps = abs(places @ shapes) / balance
        best = (steps**2 * balance).argmax()
        step, split = float(steps[best]), before[best]
        left = max(places @ places - step**2 * balance[best], 0) / (count - _DEGREE)
        # As much more as breathing could stand in for the step.
        scatter = np.sqrt(left * split * (count - split) / count / balance[best])
        sudden = np.ptp(across_mm[frames[split - 1 : split + 1]]) > _SUDDEN * step
        if sudden and step > min(max(_CLEARLY * scatter, _LEAST_MM), max(_ROUGHLY * scatter, _LARGE_MM)):
            found.append(ShiftThrough(int(frames[split]), round(step, 2)))
    return sorted(found)


def usual_creep_mm(scan: SliceScan) -> float:
    """The deviation of how far organs creep in the time that the scan took."""
    times = scan.timing.times
    seconds = _SLICE_S * len(scan) if times is None else np.ptp(times)
    return _CREEP_IN_A_MINUTE_MM * float(np.sqrt(seconds / 60))


def with_unseen(
    model: MotionModel, scan: SliceScan, shifts: list[ShiftThrough], size_mm: float
) -> MotionModel:
    """`size_mm` is that of the first mode, where it is large. What breathing moves less is taken to creep less."""
    share = (np.linalg.norm(model.modes[0], axis=0) / (size_mm or 1)).clip(None, 1)
    model = _with_still_mode(model, np.linspace(0, 1, len(model)), usual_creep_mm(scan) * share)
    for frame, least_mm in shifts:
        mm = max(_UNDERSTATED * least_mm / 2, min(_UNDERSTATED * least_mm, USUAL_SHIFT_MM))
        model = _with_still_mode(model, np.arange(len(model)) >= frame, np.full(share.shape, mm))
    return model


def _with_still_mode(model: MotionModel, course: np.ndarray, deviation_mm: np.ndarray) -> MotionModel:
    """`course` is (frame,), and `deviation_mm` (*nodes)."""
    known = model.uncertainty
    assert known
    uncertainty = Uncertainty(
        np.pad(known.weights, ((0, 0), (0, 1), (0, 1))),
        np.concatenate([known.modes, deviation_mm[None] ** 2], dtype=np.float32),
        known.unmodelled,
    )
    modes = np.concatenate([model.modes, np.zeros_like(model.modes[:1])])
    weights = np.column_stack([model.weights, course - course.mean()]).astype(np.float32)
    return replace(model, modes=modes, weights=weights, uncertainty=uncertainty)
