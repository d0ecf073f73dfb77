"""Position by position, the slices through the heart all come in a row, so their pulse looks like a rhythm too."""

import numpy as np
from scipy import fft

from respmotion.states.pace import slice_interval
from respmotion.values import SliceScan

_HARMONICS = 2.8  # breathing has little beyond this many times its rate
_QUIET = 30  # a percentile of the positions
_MARGIN = 1.5  # times their power
_OWN = np.array([0.03, 0.15, 0.15])  # of each dimension: so much may be a quick breath's own
_MOST = 3.0  # times a position's usual pulse; more is a cough


def pulse_in(states: np.ndarray, scan: SliceScan, breath_s: float | None) -> np.ndarray:
    """The fast change of `states` (frame, dimension) in each position, beyond what the quiet positions have."""
    times = scan.timing.slice_times
    if times is None or not breath_s or not scan.in_turn:
        return np.zeros_like(states)
    rates = np.arange(len(states)) / (2 * len(states) * slice_interval(times)) * breath_s
    passed = 1 - 1 / (1 + (rates / _HARMONICS) ** 8)
    fast = fft.idct(passed[:, None] * fft.dct(states, axis=0), axis=0)
    power = np.array([np.median(fast[position.frames] ** 2, axis=0) for position in scan.positions]) + 1e-12
    quiet = _MARGIN * np.percentile(power, _QUIET, axis=0) + _OWN[: states.shape[1]] ** 2
    share = (1 - quiet / power).clip(0)
    limit = _MOST * np.sqrt(power)[scan.position_of]
    return share[scan.position_of] * fast.clip(-limit, limit)
