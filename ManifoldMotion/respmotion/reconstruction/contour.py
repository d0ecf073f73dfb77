"""A contour that was drawn in one breathing state, carried to every frame.

It stays on its own voxels, which are often much finer than the slices and may reach beyond them.
"""

from dataclasses import dataclass, replace

import numpy as np

from respmotion.errors import InputError
from respmotion.motion.rebasing import carrying_from
from respmotion.parallel import stream
from respmotion.reconstruction.methods import with_motion
from respmotion.reconstruction.result import Reconstruction
from respmotion.registration.warping import warp
from respmotion.states.measuring import spread_out, thinned
from respmotion.values import Grid, Volume
from respmotion.values.motion import MotionModel, Uncertainty
from respmotion.values.stack import Stack

_MARGIN_MM = 45.0  # the deepest breath
_NODES_MM, _MOST_NODES = 8.0, 14  # along an axis
_UNITED = 80
_LARGE_VOXELS = 1e6
_FOLLOWED_POINTS, _BOUNDED_POINTS = 5000, 16
_NEAR_A_SLICE = 1.25  # slice spacings: volumes are interpolated this far into a gap


@dataclass(frozen=True)
class CarriedContour:
    drawn: Volume  # 1 inside, on a grid that holds it in every frame
    motion: MotionModel
    centre: np.ndarray  # as drawn
    trajectory: np.ndarray  # of its centre: (frame, 3)
    bound_mm: np.ndarray  # of that: (frame,)
    bound_parts: dict[str, float]  # the median bound from each kind of `Uncertainty` alone
    extremes: np.ndarray  # frames that span all the breathing
    imaged: float  # the share of it that stays within the slices, for 95% of the time

    def in_state_of(self, frames: np.ndarray) -> Volume:
        """In their mean state."""
        field, grid = self.motion.field_of(self.motion.weights[frames].mean(0)), self.drawn.grid
        shares, seen = warp(self.drawn, field.inverse(), grid, sharp=False)
        shares *= seen
        # The volume is kept as far as one half allows, so that a contour of a few voxels cannot vanish.
        ranked = np.sort(shares[shares > 0])[::-1]
        least = ranked[max(round(float(ranked.sum())), 1) - 1] if len(ranked) else 1
        return Volume((shares >= np.clip(least, 0.1, 0.5)).astype(np.uint8), grid)

    def union(self) -> Volume:
        voxels = self.drawn.voxels.copy()
        frames = self.extremes
        if voxels.size > _LARGE_VOXELS:
            # A whole organ overlaps itself from one state to the next, so the outermost states do.
            states = self.trajectory[frames]
            frames = frames[spread_out(states, int(states[:, 2].argmin()), _UNITED // 3)]
        for carried in stream(self.in_state_of, frames[:, None], "Uniting contours"):
            voxels |= carried.voxels
        return Volume(voxels, self.drawn.grid)


def carry_contour(result: Reconstruction, contour: Volume, drawn_on: np.ndarray) -> CarriedContour:
    """By the scan's 3D motion.

    drawn_on: the frame that the contour was drawn on, or all those of the bin that it was drawn on
    """
    stack = result.scan.stacks[0]
    grid, inside = stack.grid, np.argwhere(contour.voxels)
    if not len(inside):
        raise InputError("the contour is empty")
    points = contour.grid.to_points(thinned(inside, _FOLLOWED_POINTS))
    shown = _imaged(stack, points)
    if not shown.any():
        raise InputError("the contour lies outside the slices; check that it was drawn on this scan")
    if len(inside) == contour.voxels.size and contour.grid.holds(grid.coarsened(20).points()).all():
        raise InputError("the contour is full where the image is")
    model, drawn_on = with_motion(result).motion, result.standing_for(drawn_on)
    assert model and model.uncertainty
    motion = carrying_from(model, model.weights[drawn_on].mean(0), _nodes_around(points))
    weights, moves = motion.weights, motion.modes_at(points)  # (mode, point, 3)
    sound = np.setdiff1d(np.arange(len(result)), result.findings.get("corrupt_frames", []))
    some = thinned(points, _BOUNDED_POINTS)
    places = np.tensordot(weights[sound], thinned(moves.swapaxes(0, 1), _BOUNDED_POINTS), (1, 1))
    extremes = sound[
        spread_out(places.reshape(len(sound), -1), int(places[..., 2].mean(1).argmin()), _UNITED)
    ]
    # The ends of the path along each axis, which set the range, are always among them.
    ends = [end(places.mean(1), axis=0) for end in (np.argmin, np.argmax)]
    extremes = np.union1d(extremes, sound[np.concatenate(ends)])
    centre = contour.grid.to_points(inside.mean(0))

    def bound(known: Uncertainty) -> np.ndarray:
        return replace(model, uncertainty=known).bounds(some, drawn_on).mean(1)

    few = thinned(np.arange(len(points)), 500)
    imaged = _imaged(
        stack,
        points[few] + np.tensordot(weights[thinned(np.flatnonzero(result.usable), 200)], moves[:, few], 1),
    ).mean(1)
    return CarriedContour(
        _with_room(contour, inside, np.tensordot(weights[extremes], moves, 1).reshape(-1, 3)),
        motion,
        centre,
        centre + weights @ moves.mean(1),
        bound(model.uncertainty),
        {name: float(np.median(bound(part))) for name, part in model.uncertainty.parts().items()},
        extremes,
        float(min(np.percentile(imaged, 5), shown.mean())),
    )


def _nodes_around(points: np.ndarray) -> Grid:
    first, extent = points.min(0) - _MARGIN_MM, np.ptp(points, axis=0) + 2 * _MARGIN_MM
    counts = np.minimum(np.ceil(extent / _NODES_MM) + 1, _MOST_NODES)
    return Grid.axial(tuple(counts[::-1]), (extent / (counts - 1))[::-1], first)


def _imaged(stack: Stack, points: np.ndarray) -> np.ndarray:
    """Whether each point (..., 3) lies within the slices, and not in a wide gap between them."""
    depths = stack.grid.to_indices(points)[..., :1]
    return stack.grid.holds(points) & (abs(depths - stack.places).min(-1) <= _NEAR_A_SLICE)


def _with_room(contour: Volume, inside: np.ndarray, moves: np.ndarray) -> Volume:
    """The contour on the part of its lattice that holds its voxels `inside` after any of the `moves`, in mm."""
    steps = moves @ np.linalg.inv(contour.grid.steps)
    first = inside.min(0) + np.floor(steps.min(0).clip(None, 0)) - 2
    last = inside.max(0) + np.ceil(steps.max(0).clip(0)) + 2
    return on_lattice(contour, _part(contour.grid, first, last))


def grown_to_hold(grid: Grid, mask: Volume) -> Grid:
    """`mask` lies on the same lattice of voxels."""
    inside = _indices_in(grid, mask)
    return _part(grid, inside.min(0).clip(None, 0), np.maximum(inside.max(0), np.array(grid.shape) - 1))


def on_lattice(mask: Volume, grid: Grid) -> Volume:
    """Cropped, or padded with zeros, to another part of its lattice of voxels."""
    inside, voxels = _indices_in(grid, mask), np.zeros(grid.shape, np.uint8)
    voxels[tuple(inside[((inside >= 0) & (inside < grid.shape)).all(1)].T)] = 1
    return Volume(voxels, grid)


def _indices_in(grid: Grid, mask: Volume) -> np.ndarray:
    return np.argwhere(mask.voxels) + np.rint(grid.to_indices(mask.grid.origin)).astype(int)


def _part(grid: Grid, first: np.ndarray, last: np.ndarray) -> Grid:
    return replace(grid, shape=tuple(last - first + 1), origin=grid.to_points(first))
