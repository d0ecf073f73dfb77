"""Frames of all views in shared bins, from exhale through inhale and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from respmotion.compounding.views import View, ends_of, shifts_from
from respmotion.manifold import kernels
from respmotion.manifold.costs import lle_cost
from respmotion.manifold.distances import squared_distances
from respmotion.manifold.embedding import embed_jointly
from respmotion.registration.rigid import Masked, moved
from respmotion.states.exhale import Polarity, find_polarity

_AGREEING = 0.95
_FEWEST = 2
_GRID, _FEWEST_IN_GRID, _MU, _SIGMA, _NEIGHBOURS, _DESCRIPTOR = 5, 5, 1e-4, 0.2, 20, 200  # thesis 7.4.3


def towards_inhale(views: Sequence[View], inhale_frame: int | None) -> tuple[list[View], Polarity]:
    """The views with depths that rise on breathing in, and how that was found. `inhale_frame` is of the first."""
    first = views[0]
    # Only a tracked probe's axes are the patient's; any other has the default ones.
    grid = replace(first.small.grid, oriented=first.grid.oriented and not first.grid.has_default_axes)
    ends = ends_of(replace(first.small, grid=grid), first.depths)
    polarity = find_polarity(first.depths, *ends, inhale_frame, skin=False)
    # Views that can be registered are turned by well under a right angle, so organs move the same way in all.
    inhale = polarity.sign * first.direction
    return [view if view.direction @ inhale >= 0 else view.turned_over() for view in views], polarity


def shared_depths(
    known: View, known_depths: np.ndarray, view: View, matrix: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The view's depths on the scale of `known_depths`, and whether motion that both see gave that scale.

    Otherwise the two are taken to have breathed equally deeply.
    """
    seen = Masked(view.small.voxels[0], view.small.mask, view.small.grid).at(
        moved(matrix, known.small.grid.points())
    )[1]
    middle = int(abs(known.depths - np.percentile(known.depths, [5, 95]).mean()).argmin())
    lines = []
    for depths, frames, to in ((known_depths, known.small, np.eye(4)), (view.depths, view.small, matrix)):
        shifts = shifts_from(known.small, middle, frames, to, seen & known.moving) @ known.direction
        if np.ptp(shifts) and np.corrcoef(depths, shifts)[0, 1] >= _AGREEING:
            lines.append(np.polyfit(depths, shifts, 1))
    if len(lines) == 2:
        return (np.polyval(lines[1], view.depths) - lines[0][1]) / lines[0][0], True
    ends = [np.percentile(depths, [5, 95]) for depths in (view.depths, known_depths)]
    return np.polyval(np.polyfit(ends[0], ends[1], 1), view.depths), False


def cycle_bins(views: Sequence[View], depths: Sequence[np.ndarray], levels: int) -> list[np.ndarray]:
    """Even steps over the depths that every view reached. In and out share a bin at the ends, or if few."""
    low, high = max(np.percentile(d, 3) for d in depths), min(np.percentile(d, 97) for d in depths)
    steps = [np.rint((d - low) / max(high - low, 1e-9) * (levels - 1)).astype(int) for d in depths]
    falling, keys = [np.gradient(d) < 0 for d in depths], [np.full(len(d), -1) for d in depths]
    for level in range(levels):
        counts = np.array([np.bincount(out[step == level], minlength=2) for step, out in zip(steps, falling)])
        apart = 0 < level < levels - 1 and counts.min() >= _FEWEST
        for key, step, out in zip(keys, steps, falling):
            key[step == level] = np.where(out[step == level] & apart, 2 * levels - level, level)
    return _numbered([view.without_strays(key) for view, key in zip(views, keys)], 1, lambda kept: kept)


def grid_bins(views: Sequence[View], depths: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The thesis's: self-aligning manifolds in two dimensions, cut five by five."""
    squared = [squared_distances(view.small.voxels[:, view.small.mask]) for view in views]
    length = min(_DESCRIPTOR, *map(len, squared))
    descriptors = [kernels.graph_descriptors(own, length) for own in squared]
    links = {
        (a, b): kernels.one_to_one(kernels.descriptor_kernel(descriptors[a], descriptors[b], _SIGMA))
        for a, b in combinations(range(len(views)), 2)
    }
    points = embed_jointly([lle_cost(own, min(_NEIGHBOURS, len(own) - 1)) for own in squared], links, _MU, 2)
    low, span = np.vstack(points).min(0), np.ptp(np.vstack(points), axis=0) + 1e-9
    keys = [((own - low) / span * _GRID).astype(int).clip(0, _GRID - 1) @ [_GRID, 1] for own in points]
    every, depth, speed = map(np.concatenate, (keys, depths, [np.gradient(d) for d in depths]))

    def place_in_cycle(key: int) -> tuple[bool, float]:
        own = every == key
        out = bool(speed[own].mean() < -0.5 * abs(speed).mean())
        return out, float(depth[own].mean() * (-1 if out else 1))

    return _numbered(keys, _FEWEST_IN_GRID, lambda kept: sorted(kept, key=place_in_cycle))


def _numbered(
    keys: Sequence[np.ndarray], fewest: int, ordered: Callable[[list[int]], list[int]]
) -> list[np.ndarray]:
    kept = [
        int(key)
        for key in np.unique(keys[0])
        if key >= 0 and all((own == key).sum() >= fewest for own in keys)
    ]
    numbers = {key: number for number, key in enumerate(ordered(kept))}
    return [np.array([numbers.get(key, -1) for key in own]) for own in keys]
