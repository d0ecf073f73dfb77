"""A position-by-position scan cannot measure creep, since it never sees one place at two times.

So creep gets a mode that moves nothing, but widens the bounds.
"""

from dataclasses import replace

import numpy as np

from respmotion.values import SliceScan
from respmotion.values.motion import MotionModel, Uncertainty

_CREEP_IN_A_MINUTE_MM = 0.7  # an assumed deviation; it grows with the root of the time
_SLICE_S = 0.3  # assumed, without times


def usual_creep_mm(scan: SliceScan) -> float:
    """The deviation of how far organs creep in the time that the scan took."""
    times = scan.timing.times
    seconds = _SLICE_S * len(scan) if times is None else np.ptp(times)
    return _CREEP_IN_A_MINUTE_MM * float(np.sqrt(seconds / 60))


def with_unseen_creep(model: MotionModel, scan: SliceScan, size_mm: float) -> MotionModel:
    """`size_mm` is that of the first mode, where it is large. What breathing moves less is taken to creep less."""
    known = model.uncertainty
    assert known
    deviation = usual_creep_mm(scan) * (np.linalg.norm(model.modes[0], axis=0) / (size_mm or 1)).clip(None, 1)
    uncertainty = Uncertainty(
        np.pad(known.weights, ((0, 0), (0, 1), (0, 1))),
        np.concatenate([known.modes, deviation[None] ** 2], dtype=np.float32),
        known.unmodelled,
    )
    modes = np.concatenate([model.modes, np.zeros_like(model.modes[:1])])
    weights = np.column_stack([model.weights, np.linspace(-0.5, 0.5, len(model))]).astype(np.float32)
    return replace(model, modes=modes, weights=weights, uncertainty=uncertainty)
