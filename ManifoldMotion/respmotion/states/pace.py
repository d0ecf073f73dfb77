"""How the sweep's period stands to the breath's, and what each position may have missed for it."""

from dataclasses import dataclass

import numpy as np

from respmotion.manifold.rhythm import Rhythm
from respmotion.values import SliceScan
from respmotion.values.stack import is_axial

UNKNOWN_VARIANCE = 1.0  # of offsets that nothing can mend: all of breathing's
_FEWEST_SWEEPS = 8
_SLICES_A_BREATH = 2.2  # at the least, for its period to be more than an alias
_FITTED_SLICES_A_BREATH = 4  # fewer would fit any waveform
_SLICES_TO_COUNT = 8
_SIDEBANDS = np.array([-3, -2, -1, 1, 2, 3])  # cycles in the whole scan
_MOST_BREATHS_A_SWEEP = 4
_NEAR = 0.2  # breaths a sweep, from a whole number of them
_MUCH_HIDDEN = 0.04
# What the alignment leaves of the offsets' variance, measured on simulated scans of all three orientations.
_LEFT_IN_SWEEPS, _LEFT_BY_ONE_BREATH = 0.1, 0.045
# A level at exhale that wanders more than usually adds this many times the excess; axial slices cannot follow it.
_USUAL_WANDER, _WANDERING, _AXIAL_WANDERING = 0.12, 1.2, 2.5
_MOST_WANDER = 0.3  # of that excess: an offset's error stays under breathing's own size
_TWO_EXHALES = 1.5  # breaths in a position's turn
_USUAL_SLICES_A_BREATH = 15
_SLOW, _ALTERNATING = 0.3, -0.5  # correlations from sweep to sweep
# Of the power, within a fifth of the peak's rate. Simulated breathing that is out of step has more in 99% of scans.
_RHYTHMIC = 0.48
_FEWEST_CYCLES = 0.6  # a sweep, in what positions see; simulated breathing in step has more in 99% of scans
_ONE_PROFILE, _EVEN_PROFILE = 0.65, 0.9


@dataclass(frozen=True)
class Pace:
    sweep_s: float | None  # from one visit of a position to the next
    breath_s: float | None
    in_step: bool  # each position saw only part of the breath
    # (position,), in units of the first state squared: of the error that all of a position's states share
    offset_variance: np.ndarray
    unsorted: bool = False  # in step and axial, so that the stack shows its anatomy out of order

    @property
    def hidden(self) -> bool:
        """Whether the sweep keeps step, and nothing could tell the depths that this hides."""
        return self.in_step and bool(self.offset_variance.min() >= UNKNOWN_VARIANCE)


def pace_of(scan: SliceScan, signal: np.ndarray, in_step_variance: np.ndarray | None) -> Pace:
    """`signal` is (frame,). `in_step_variance` is that of the offsets, if the sweep keeps step with breathing."""
    sweep, breath = sweep_period(scan), _usual_breath(scan, signal)
    if in_step_variance is not None:
        return Pace(sweep, breath, True, in_step_variance, is_axial(scan.stacks[0]))
    if len(scan.positions) == 1:
        variance = np.zeros(1)
    elif scan.in_turn:
        times, breaths = scan.timing.slice_times, scan.counts / _USUAL_SLICES_A_BREATH
        if times is not None and breath:
            breaths = scan.counts * slice_interval(times) / breath
        # Less than one breath need not even reach exhale.
        variance = (_LEFT_BY_ONE_BREATH / breaths * np.maximum(1, 1 / breaths) ** 2).clip(None, 1)
        if np.median(breaths) > _TWO_EXHALES:
            by = _AXIAL_WANDERING if is_axial(scan.stacks[0]) else _WANDERING
            excess = exhale_wander(scan, signal / (signal.std() or 1)) - _USUAL_WANDER
            variance += (by * np.clip(excess, 0, _MOST_WANDER)) ** 2
    else:
        variance = _LEFT_IN_SWEEPS * (hidden_share(scan, signal) + 0.5 / scan.counts)
    return Pace(sweep, breath, False, variance)


def exhale_wander(scan: SliceScan, depth: np.ndarray) -> float:
    """Position by position: how far the level at exhale usually moves from one half of a turn to the other."""
    halves = (np.array_split(depth[position.frames], 2) for position in scan.positions)
    return float(np.mean([abs(first.min() - second.min()) for first, second in halves if len(second)]))


def slice_interval(times: np.ndarray) -> float:
    """The usual one. A coarse clock gives several slices one time, so it is taken over a few."""
    lag = min(4, len(times) - 1)
    return float(np.median(times[lag:] - times[:-lag]) / lag or np.ptp(times) / len(times))


def about_own_mean(scan: SliceScan, values: np.ndarray) -> np.ndarray:
    """`values` (frame, ...) less the mean of their position."""
    return values - np.array([values[p.frames].mean(0) for p in scan.positions])[scan.position_of]


def sweep_period(scan: SliceScan) -> float | None:
    times = scan.timing.times
    if times is None or scan.in_turn or len(scan.positions) < 2 or scan.counts.min() < 2:
        return None
    visits = np.concatenate([np.diff(times[position.frames]) for position in scan.positions])
    # The mean is the more exact, but not with the long waits that lost slices leave.
    return float(visits[visits <= 1.5 * np.median(visits)].mean()) or None


def breath_period(scan: SliceScan, depth: np.ndarray) -> float | None:
    """From the spectrum of `depth` (frame,). None if the slices are too slow, or too few, to show it."""
    times = scan.timing.slice_times
    if times is None or len(moments := np.unique(times)) <= 8:
        return None
    hz = Rhythm.of(times, depth - depth.mean()).breath_hz
    resolved = hz * np.median(np.diff(moments)) * _SLICES_A_BREATH <= 1 <= hz * np.ptp(times) / 2
    return 1 / hz if resolved else None


def _usual_breath(scan: SliceScan, signal: np.ndarray) -> float | None:
    """From one breath in to the next where the slices are fast enough, since a few long sighs can rule the spectrum."""
    breath, times = breath_period(scan, signal), scan.timing.slice_times
    if breath is None or times is None or breath < _SLICES_TO_COUNT * slice_interval(times):
        return breath
    low, high = np.percentile(signal, [40, 60])
    clear = np.flatnonzero((signal < low) | (signal > high))
    rises = clear[1:][np.diff((signal[clear] > high).astype(int)) > 0]
    lengths = np.sort(np.diff(times[rises]))
    return float(lengths[len(lengths) // 4 : -len(lengths) // 4].mean()) if len(lengths) > 4 else breath


def hidden_share(scan: SliceScan, depth: np.ndarray) -> float:
    """The variance that the positions' true means are expected to have, over that of `depth` within them.

    Those means are the breathing's Fourier terms at the multiples of the sweep's rate. The alignment cannot
    measure them, but it can measure the terms right beside them, and those are about as large.
    """
    values = about_own_mean(scan, depth)
    power = 0.0
    for position in scan.positions:
        waves = np.exp(2j * np.pi * np.outer(_SIDEBANDS, position.frames / len(scan)))
        power += np.mean(abs(waves @ values[position.frames] / len(position)) ** 2)
    return float(power / len(scan.positions) / (values.var() or 1))


def has_one_profile(scan: SliceScan, depth: np.ndarray) -> bool:
    """Whether every sweep departs from the usual one in the same way, and unevenly. This needs no times.

    That is so if breathing keeps step, and is only a little early or deep. Otherwise it takes a sine and a cosine.
    """
    values = about_own_mean(scan, depth)
    table = np.array([values[position.frames[: scan.counts.min()]] for position in scan.positions])
    profiles, strengths, courses = np.linalg.svd(table, full_matrices=False)
    # A sweep of half a breath has one profile too, with alternate signs. So may slices in no order, by chance.
    in_order = scan.timing.slice_times is not None or _rms_rate(values) < 1 / _FITTED_SLICES_A_BREATH / 2
    if courses[0, 1:] @ courses[0, :-1] < (_ALTERNATING if in_order else _SLOW):
        return False
    evenness = abs(profiles[:, 0].sum()) / np.sqrt(len(table))
    return bool(strengths[0] ** 2 > _ONE_PROFILE * (strengths**2).sum() and evenness < _EVEN_PROFILE)


def looks_in_step(scan: SliceScan, depth: np.ndarray, zigzags: bool) -> bool:
    """Whether the positions' offsets are in doubt, since the sweep lasts about a whole number of breaths.

    zigzags: whether the anatomy says so
    """
    if scan.in_turn or len(scan.positions) < _FITTED_SLICES_A_BREATH or scan.counts.min() < _FEWEST_SWEEPS:
        return False
    if zigzags:
        return True
    within = about_own_mean(scan, depth)
    if _rms_rate(within) * len(scan.positions) < _FEWEST_CYCLES:
        return False
    if has_one_profile(scan, depth):
        return True
    sweep, breath = sweep_period(scan), breath_period(scan, within)
    if not (sweep and breath):
        return False
    near = abs(sweep / breath - np.clip(round(sweep / breath), 1, _MOST_BREATHS_A_SWEEP)) < _NEAR
    # In exact step the positions' means hold the rhythm itself, and the peak of what is left may lie anywhere.
    no_rhythm = _share_near(within, sweep / len(scan.positions) / breath) < _RHYTHMIC
    return bool((near or no_rhythm) and hidden_share(scan, depth) > _MUCH_HIDDEN)


def slid_through_the_breath(scan: SliceScan, depth: np.ndarray, frame: int) -> bool:
    """Whether from `frame` on, some positions met deeper breathing than before, and others shallower.

    Their pictures then change for good, although the patient has not.
    """
    sides = [np.split(depth[p.frames], [np.searchsorted(p.frames, frame)]) for p in scan.positions]
    sides = [pair for pair in sides if all(map(len, pair))]
    within = np.mean([side.var() for pair in sides for side in pair])
    return bool(np.var([after.mean() - before.mean() for before, after in sides]) > within)


def _rms_rate(values: np.ndarray) -> float:
    """In cycles a frame: that of a sine whose neighbours correlate as those of the centred `values` do."""
    return float(np.arccos(values[1:] @ values[:-1] / (values @ values or 1)) / (2 * np.pi))


def _share_near(values: np.ndarray, rate: float) -> float:
    """Of the power of `values` (frame,), within a fifth of `rate`, in cycles a frame."""
    power = abs(np.fft.rfft(values)) ** 2
    return float(power[abs(np.fft.rfftfreq(len(values)) / rate - 1) < 0.2].sum() / (power.sum() or 1))


def rate_in_step(scan: SliceScan, depth: np.ndarray) -> float | None:
    """The multiple of the sweep's rate, in Hz, near which `depth` varies most. None if the times cannot tell."""
    times, sweep = scan.timing.slice_times, sweep_period(scan)
    if times is None or sweep is None:
        return None
    values, sweeps = about_own_mean(scan, depth), ((times - times[0]) / sweep).astype(int)
    counts = np.arange(1, min(_MOST_BREATHS_A_SWEEP, len(scan.positions) // 2) + 1)
    waves = values * np.exp(2j * np.pi * np.outer(counts, times) / sweep)
    power = (abs(waves @ np.eye(sweeps[-1] + 1)[sweeps]) ** 2).sum(1)
    count = counts[power.argmax()]
    return float(count / sweep) if count * _FITTED_SLICES_A_BREATH <= len(scan.positions) else None
