"""The size of a shift in a position-by-position scan, through the slices too.

Slices differ more the further apart they lie. So the two pictures before the shift, and the two after it, tell how
far apart they all were. They are `earlier`, `first`, `second` and `later`, in the order in which they were taken.
"""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from respmotion.states.translation import Picture, residual_image, translation
from respmotion.values import separable

_TRIED = np.arange(-3, 3, 0.02)  # spacings
_AT_ONE_PLACE, _POWER = 0.04, 1.5  # of g below, as in simulated anatomy
_LEFT = np.array([0, 0.1, 0.3, 0.7, 1.5])  # the values of e that are tried
_LEFT_COST, _FAR_COST = 0.3, 0.01  # so that of equal explanations, the smaller wins
_MOST_COST = 2.5  # more where the anatomy ends abruptly, as at the spine
# From this shift on, undoing it leaves this share of an image's squared Laplacian.
_INTERPOLATED_MM, _BENDS = 2.0, 0.1
# In spacings. Beyond these, all slices are about equally unlike, and ribs even repeat.
_FURTHEST_BACK, _FURTHEST_ON = -1.6, 1.25
_SLIGHT = 0.3  # spacings: what a shift within the plane may seem to have through it
_ODD = 0.25  # of the two parts' unlikeness
# Of the unlikeness of neighbours: one place taken twice, in a row or not; and two that are no mirror images.
_TWICE, _TWICE_APART, _UNMIRRORED = 0.25, 0.5, 2.0
_POOL_MM = 10.0
# In a leap, all but a tenth of the picture is about as unlike as in the worse pair beside it, or more.
_EXCEPTED, _AS_UNLIKE = 0.1, 0.75


def shift_across(
    earlier: Picture | None, first: Picture, second: Picture, later: Picture | None
) -> np.ndarray:
    """From `first` to `second` in LPS mm, or NaN if they lie too far apart to tell.

    They may be parts of one position. One of the others must be there.
    """
    beside = [(earlier, first)] * bool(earlier) + [(second, later)] * bool(later)
    beyond = [(earlier, second)] * bool(earlier) + [(first, later)] * bool(later)
    pairs = [(a, b) for a, b in ((first, second), *beside, *beyond) if a and b]
    apparent, *others = shifts = [translation([pair], [False]) for pair in pairs]
    squares = np.array([residual_image(*pair, shift) ** 2 for pair, shift in zip(pairs, shifts)])
    moved = min(1.0, float(np.linalg.norm(apparent)) / _INTERPOLATED_MM)
    logs = np.log(np.tensordot(squares, _telling(squares[1:], first, second, moved), 2) + 1e-20)
    near, far = np.split(logs[1:], 2)
    further = _spacings_apart(logs[0], near, far, interpolated=moved > 0.5)
    if not _FURTHEST_BACK <= further <= _FURTHEST_ON:
        return np.full(3, np.nan)
    step = np.mean([b.grid.origin - a.grid.origin for a, b in pairs[1 : 1 + len(beside)]], axis=0)
    planned = second.grid.origin - first.grid.origin
    if abs(further) < _SLIGHT and np.linalg.norm(apparent) > np.linalg.norm(further * step):
        return apparent + planned
    # Anatomy that runs obliquely makes a shift through the slices look like one within them.
    slants = np.array(others[: len(beside)])
    limit = 2 * abs(slants).min(0) + 1
    return apparent + planned - further * (slants.mean(0).clip(-limit, limit) + step)


def _telling(squares: np.ndarray, first: Picture, second: Picture, moved: float) -> np.ndarray:
    """Each pixel's weight: none where neighbours are alike, or where a sharp outline cannot be interpolated."""
    change = ndimage.gaussian_filter(squares.mean(0), 1)
    bends = ndimage.laplace(second.images[0]) ** 2 / (first.variance[0] + second.variance[0])
    return change / (change + change.mean() + _BENDS * moved * ndimage.gaussian_filter(bends, 1) + 1e-9) ** 2


def _spacings_apart(between: float, beside: np.ndarray, beyond: np.ndarray, interpolated: bool) -> float:
    """How many spacings u further on in the body `second` lies, from the logs of the squared differences D; or NaN.

        D(first, second) : D(earlier, first) : D(earlier, second) = g(u) + e : g(1) : g(1 + u) + e

    and likewise for `later`, with g(h) = g0 + |h|^1.5. e is what is left of undoing a shift within the plane.
    """
    left = _LEFT[: None if interpolated else 1, None]

    def log_ratio(spacings: np.ndarray) -> np.ndarray:
        return np.log((_AT_ONE_PLACE + left + abs(spacings) ** _POWER) / (_AT_ONE_PLACE + 1))

    costs = np.mean([(ratio - log_ratio(1 + _TRIED)) ** 2 for ratio in beyond - beside], axis=0)
    costs += (between - beside.mean() - log_ratio(_TRIED)) ** 2 + _LEFT_COST * left + _FAR_COST * _TRIED**2
    return float(_TRIED[costs.min(0).argmin()]) if costs.min() < _MOST_COST else np.nan


def fell_back(earlier: Picture, first: Picture, second: Picture, later: Picture) -> bool:
    """Whether these four positions show a place twice."""
    before, between, after = (_unlike(*pair) for pair in pairwise((earlier, first, second, later)))
    if between < _TWICE * min(before, after):
        return _unlike(earlier, later) > _UNMIRRORED * np.sqrt(before * after)
    return _unlike(earlier, second) < _TWICE_APART * before and _unlike(first, later) < _TWICE_APART * after


def leapt(earlier: Picture, first: Picture, second: Picture, later: Picture) -> bool:
    """Whether the middle two lie further apart than the pairs beside them.

    Anatomy may change fast too, as at the spine, but seldom all over the picture at once.
    """
    pictures = earlier, first, second, later
    images = np.concatenate([picture.images for picture in pictures])
    if not np.ptp(images, axis=(1, 2)).all():
        return False
    means = abs(images).mean((1, 2), keepdims=True) + 1e-20
    # A change of gain would show everywhere too, so the smaller difference counts, with or without it.
    steps = np.diff([images, images * means.mean() / means], axis=1)
    pool = separable.between(first.grid, first.grid, _POOL_MM)[1:]
    squares = separable.apply(pool, steps**2) + 1e-12
    (before, _, after), between = squares[0], squares[:, 1].min(0)
    noise = separable.apply(pool, np.mean([picture.variance[0] for picture in pictures], axis=0))
    steady = (np.minimum(before, after) / (np.maximum(before, after) + noise)) ** 2
    return bool(steady[between < _AS_UNLIKE * np.maximum(before, after)].sum() < _EXCEPTED * steady.sum())


def is_fleeting(earlier: Picture, first: Picture, second: Picture, later: Picture, brief: bool) -> bool:
    """Whether one part is the less like both neighbours, as a cough is, or the first images of a steady state.

    brief: whether one part is as short as those, so that it is enough if both say so on average
    """
    pairs = (earlier, second), (earlier, first), (second, later), (first, later), (first, second)
    values = [_unlike(*pair) for pair in pairs]
    worse = np.array([values[0] - values[1], values[2] - values[3]])
    return bool(worse.prod() > 0 and (np.mean if brief else np.min)(abs(worse)) > _ODD * values[4])


def _unlike(first: Picture, second: Picture) -> float:
    """A squared difference that no single outline can rule."""
    return float(np.sqrt(abs(residual_image(first, second, np.zeros(3)))).mean() ** 4)
