"""The size of a shift in a position-by-position scan, through the slices too.

Slices differ more the further apart they lie. So the two pictures before the shift, and the two after it, tell how
far apart they all were. They are `earlier`, `first`, `second` and `later`, in the order in which they were taken.
"""

from itertools import pairwise

import numpy as np

from respmotion.states.translation import Picture, translation, unlikeness

_TRIED = np.arange(-3, 3, 0.02)  # spacings
_AT_ONE_PLACE, _POWER = 0.04, 1.5  # of g below, as in simulated anatomy
_SLIGHT = 0.3  # spacings: what a shift within the plane may seem to have through it
_ODD = 0.25  # of the two parts' unlikeness
# Of the unlikeness of neighbours: one place taken twice, in a row or not; and two that are no mirror images.
_TWICE, _TWICE_APART, _UNMIRRORED = 0.25, 0.5, 2.0


def shift_across(
    earlier: Picture | None, first: Picture, second: Picture, later: Picture | None
) -> np.ndarray:
    """From `first` to `second` in LPS mm. They may be parts of one position. One of the others must be there.

    If `second` lies u spacings further on in the body, then with D for how unlike two pictures are,

        D(first, second) : D(earlier, first) : D(earlier, second) = g(u) : g(1) : g(1 + u),    g(h) = g0 + |h|^1.5

    and likewise for `later`.
    """
    apparent, between = _matched(first, second)
    sides = [((earlier, first), (earlier, second))] if earlier else []
    sides += [((second, later), (first, later))] if later else []
    slants, beside = zip(*(_matched(*pair) for pair, _ in sides))
    beyond = np.array([_matched(*pair)[1] for _, pair in sides])
    misses = ((beyond - beside)[:, None] - _log_growth(1 + _TRIED)) ** 2
    further = _TRIED[(misses.mean(0) + (between - np.mean(beside) - _log_growth(_TRIED)) ** 2).argmin()]
    step = np.mean([after.grid.origin - before.grid.origin for (before, after), _ in sides], axis=0)
    planned = second.grid.origin - first.grid.origin
    if abs(further) < _SLIGHT and np.linalg.norm(apparent) > np.linalg.norm(further * step):
        return apparent + planned
    # Anatomy that runs obliquely makes a shift through the slices look like one within them.
    limit = 2 * np.abs(slants).min(0) + 1
    slant = np.mean(slants, axis=0).clip(-limit, limit)
    return apparent + planned - further * (slant + step)


def fell_back(earlier: Picture, first: Picture, second: Picture, later: Picture) -> bool:
    """Whether these four positions show a place twice. A shift the other way looks like anatomy that changes fast."""
    before, between, after = (_unlike(*pair) for pair in pairwise((earlier, first, second, later)))
    if between < _TWICE * min(before, after):
        return _unlike(earlier, later) > _UNMIRRORED * np.sqrt(before * after)
    return _unlike(earlier, second) < _TWICE_APART * before and _unlike(first, later) < _TWICE_APART * after


def passes(earlier: Picture, first: Picture, second: Picture, later: Picture) -> bool:
    """Whether one part is the less like both neighbours, as a cough is, or the first images of a steady state."""
    pairs = (earlier, second), (earlier, first), (second, later), (first, later), (first, second)
    values = [_unlike(*pair) for pair in pairs]
    worse = np.array([values[0] - values[1], values[2] - values[3]])
    return bool(abs(worse.sum()) > 2 * _ODD * values[4] and worse.prod() > 0)


def _unlike(first: Picture, second: Picture) -> float:
    return unlikeness(first, second, np.zeros(3))


def _matched(first: Picture, second: Picture) -> tuple[np.ndarray, float]:
    """Their shift within the plane, and log D once it is undone."""
    shift = translation([(first, second)], [False])
    return shift, float(np.log(unlikeness(first, second, shift) + 1e-12))


def _log_growth(spacings: np.ndarray) -> np.ndarray:
    return np.log((_AT_ONE_PLACE + abs(spacings) ** _POWER) / (_AT_ONE_PLACE + 1))
