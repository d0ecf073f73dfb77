"""Solving x + u(x) = y for x: the one way in which a displacement field is inverted."""

from collections.abc import Callable

import numpy as np

from respmotion.convergence import note_convergence
from respmotion.values.grid import Grid

type Displacement = Callable[[np.ndarray], np.ndarray]  # u, from points (..., 3) to vectors (..., 3) in mm

_PLAIN_STEPS, _NEWTON_STEPS = 30, 25
_STARTS = 4
_SETTLED_MM, _TOLERATED_MM = 0.01, 0.5
_MOST_LOST = 1e-3  # of the points


def sources_of(points: np.ndarray, displacement: Displacement, nodes: Grid) -> np.ndarray:
    """The points that are mapped to `points` (n, 3) by a field that is linear between `nodes`."""
    found, unsettled = _iterated(points, displacement)
    lost = 0
    if len(unsettled):
        found[unsettled], misses = _by_newton(points[unsettled], found[unsettled], displacement, nodes)
        lost = int((misses > _TOLERATED_MM).sum())
    shortfall = f"{lost} of {len(points)} points are over {_TOLERATED_MM} mm off"
    note_convergence("Inversion of a field", lost <= _MOST_LOST * len(points), shortfall)
    return found


def _iterated(points: np.ndarray, displacement: Displacement) -> tuple[np.ndarray, np.ndarray]:
    """x -= step (x + u(x) - y), which is cheap and settles nearly everywhere. Also gives the rows where it did not."""
    found, unsettled = points - displacement(points), np.arange(len(points))
    steps, last = np.full((len(points), 1), 0.7), np.zeros(points.shape)
    for _ in range(_PLAIN_STEPS):
        miss = found[unsettled] + displacement(found[unsettled]) - points[unsettled]
        # Where tissue is stretched the iteration overshoots, and the miss changes sides.
        steps = np.minimum(steps * np.where((miss * last).sum(1, keepdims=True) < 0, 0.5, 1.2), 1)
        found[unsettled] -= steps * miss
        far = abs(miss).max(1) > _SETTLED_MM
        unsettled, steps, last = unsettled[far], steps[far], miss[far]
        if not len(unsettled):
            break
    return found, unsettled


def _by_newton(
    points: np.ndarray, guesses: np.ndarray, displacement: Displacement, nodes: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """For where tissue slides or turns: from each guess, and from the nodes that land nearest. Gives misses too."""
    from scipy.spatial import KDTree

    origins = nodes.points().reshape(-1, 3)
    nearest = KDTree(origins + displacement(origins), balanced_tree=False).query(
        points, [*range(1, min(_STARTS, len(origins)) + 1)]
    )[1]
    tried = np.concatenate([guesses[:, None], origins[nearest]], axis=1)  # (point, start, 3)
    miss = tried + displacement(tried) - points[:, None]
    reach = np.full((*tried.shape[:2], 1), nodes.spacing.min())
    probes = 0.01 * nodes.spacing.min() * np.eye(3)
    for _ in range(_NEWTON_STEPS):
        slopes = (displacement(tried[..., None, :] + probes) - displacement(tried)[..., None, :]) / probes[
            0, 0
        ]
        step = (miss[..., None, :] @ np.linalg.pinv(np.eye(3) + slopes))[..., 0, :]
        moved = tried - step * np.minimum(1, reach / (_length(step) + 1e-12))
        new_miss = moved + displacement(moved) - points[:, None]
        better = _length(new_miss) < _length(miss)
        tried, miss = np.where(better, moved, tried), np.where(better, new_miss, miss)
        reach = np.where(better, reach, reach / 2)
    rows, best = np.arange(len(points)), _length(miss)[..., 0].argmin(1)
    return tried[rows, best], _length(miss)[rows, best, 0]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1, keepdims=True)
