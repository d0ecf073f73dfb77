"""How much each gate counts in the mean, and which gates hold too little to count at all."""

from dataclasses import dataclass

import numpy as np

_ALIKE = 0.1  # aligned gates of one scan hold the same activity to within this share
_UNLIKE = 0.2
_NEARLY_EMPTY = 0.25  # of the usual activity, where the gates agree on none
_NO_COUNTS = 0.02  # of the usual gate's counts: a short gate is sound, however few it has
_NOISIER = 10.0  # times the usual variance, so a tenth of the usual counts


@dataclass(frozen=True)
class GateWeights:
    weights: np.ndarray  # sum to one
    left_out: np.ndarray  # gate numbers
    by_duration: bool


def weigh_gates(
    levels: np.ndarray, roughness: np.ndarray, durations: np.ndarray | None, in_counts: bool | None
) -> GateWeights:
    """Rates, such as Bq/ml, are weighted by their durations. Counts have grown with them already.

    levels: each gate's mean value over the same anatomy, (gate,)
    roughness: the mean squared difference between neighbouring voxels, (gate,)
    in_counts: what the files say of their unit; None if nothing
    """
    filled = levels > _NO_COUNTS * np.median(levels[levels > _NO_COUNTS * levels.max()])
    if durations is not None:
        filled &= durations > 0
    counts = _in_counts(levels[filled], None if durations is None else durations[filled], in_counts)
    kept = filled.copy()
    if not counts:
        kept[filled] = _usual(levels[filled], too_high=in_counts is False)
        if durations is None:
            # Scaled to Bq/ml, a gate with hardly any counts has the usual mean, and only its noise shows it.
            kept &= roughness <= _NOISIER * np.median(roughness[kept])
    elif durations is not None:
        kept[filled] = _usual(levels[filled] / durations[filled], too_high=False)
    weights = kept * (1.0 if counts or durations is None else durations)
    return GateWeights(weights / weights.sum(), np.flatnonzero(~kept), not counts and durations is not None)


def _in_counts(levels: np.ndarray, durations: np.ndarray | None, stated: bool | None) -> bool:
    if stated is False:
        return False
    if durations is None:
        return stated or not _mostly_alike(levels)
    if stated:
        # Some scanners call them counts after dividing by the duration.
        return _mostly_alike(levels / durations) or not _mostly_alike(levels)
    return _spread(levels / durations) < _spread(levels) - _ALIKE / 10


def _usual(rates: np.ndarray, too_high: bool) -> np.ndarray:
    """Which gates hold the activity that they should."""
    shares = rates / np.median(rates)
    if not _mostly_alike(rates):
        return shares > _NEARLY_EMPTY  # as when the tracer is still being taken up
    return (shares > 1 - _UNLIKE) & (shares < (1 + _UNLIKE if too_high else np.inf))


def _mostly_alike(values: np.ndarray) -> bool:
    return bool(np.mean(abs(values / np.median(values) - 1) < _ALIKE) > 0.5)


def _spread(values: np.ndarray) -> float:
    return float(np.mean(abs(np.log(values / np.median(values)))))
