"""A shift between two stacks that were taken one after the other, seen where they cross."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from respmotion.states.stillness import Stillness
from respmotion.values import SliceScan, separable
from respmotion.values.sampling import LinearSampler
from respmotion.values.stack import Stack

_BLUR_MM = 4.0  # within the planes, so that they are about as blurred as each stack is through them
_REACH_MM = 30.0
_FEWEST_PIXELS = 200
_LEAST_MM = 2.0


def with_later_stacks(
    scan: SliceScan,
    views: Sequence[Stillness],
    moves: Sequence[int],
    shifts: np.ndarray,
    explained: np.ndarray,
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The moves, shifts and verdicts of the stretches, with shifts between stacks that share no time."""
    if len(scan.stacks) == 1:
        return list(moves), shifts, explained
    stretch_of = np.searchsorted(moves, np.arange(len(scan)), side="right")
    places = shifts[stretch_of]

    def longest(stack: Stack) -> tuple[slice, int, list[Stillness]]:
        """All its frames; one in its longest stretch; and its views in that stretch."""
        frames = np.concatenate([views[p].frames for p in stack.members])
        own = frames[stretch_of[frames] == np.bincount(stretch_of[frames]).argmax()]
        during = [views[p].during(own.min(), own.max() + 1) for p in stack.members]
        return slice(frames.min(), frames.max() + 1), own[0], during

    main_span, main_frame, main = longest(scan.stacks[0])
    for span, frame, own in map(longest, scan.stacks[1:]):
        apart = span.start >= main_span.stop or span.stop <= main_span.start
        if apart and all(len(view.images) for view in main):
            shift = _shift_across(scan.stacks[0], main, [view for view in own if len(view.images)])
            missed = np.zeros(3) if shift is None else shift - (places[frame] - places[main_frame])
            places[span] += missed * (np.linalg.norm(missed) >= _LEAST_MM)
    moves = sorted({*moves, *(np.flatnonzero(np.diff(places, axis=0).any(1)) + 1).tolist()})
    return moves, places[[0, *moves]], explained[stretch_of[[0, *moves]]]


def _shift_across(stack: Stack, first: Sequence[Stillness], second: Sequence[Stillness]) -> np.ndarray | None:
    """The shift d in LPS mm of the `second` views' mean images B from the volume A of `stack`'s, the `first`.

        minimise  sum_x log(1 + (a A(x - d) + b - B(x))^2 / variance(x))

    The variance is mostly that of breathing, so still tissue decides. None if they hardly overlap.
    """
    plane = first[0].grid
    grid = stack.grid.coarsened((stack.grid.spacing[0], *plane.spacing[1:]))
    if grid.shape[0] < 3 or grid.shape[1:] != plane.shape[1:]:
        return None
    volume, spread = (LinearSampler(stack.voxels(list(own))) for own in zip(*map(_softened, first)))
    points = np.concatenate([view.grid.points().reshape(-1, 3) for view in second])
    values, deviations = (np.concatenate(own, axis=None) for own in zip(*map(_softened, second)))
    inside = (abs(grid.to_indices(points) / (np.array(grid.shape) - 1) - 0.5) < 0.4).all(1)
    if inside.sum() < _FEWEST_PIXELS:
        return None
    points, values = points[inside], values[inside]

    def at(sampler: LinearSampler, shift: np.ndarray) -> np.ndarray:
        return sampler(grid.to_indices(points - shift).T.astype(np.float32))

    # Slices at an angle to each other never match as well as their noise would allow.
    scatter = np.hypot(deviations[inside], at(spread, np.zeros(3))) + 0.05 * values.std() + 1e-12

    def residuals(guess: np.ndarray) -> np.ndarray:
        moved = at(volume, guess[:3] - _REACH_MM)
        return (guess[3] * moved + (guess[4] - 1) * values.std() - values) / scatter

    # All parameters start away from zero, since the steps that find the slopes are relative to them.
    start = np.array([*[_REACH_MM] * 3, values.std() / (at(volume, np.zeros(3)).std() or 1), 1])
    found = optimize.least_squares(
        residuals, start, loss="cauchy", diff_step=0.01, x_scale="jac", max_nfev=30
    )
    shift = found.x[:3] - _REACH_MM
    return shift if np.linalg.norm(shift) < _REACH_MM else None


def _softened(view: Stillness) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = separable.blurred(
        np.stack([view.images.mean(0), view.deviation])[:, None], view.grid, _BLUR_MM
    )
    return mean[0], deviation[0]
