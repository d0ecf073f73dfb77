"""Where the tissue that a slice shows lies in the held state, and how far that can be believed."""

from dataclasses import dataclass

import numpy as np

from respmotion.values import Grid, separable
from respmotion.values.motion import MotionModel
from respmotion.values.sampling import LinearSampler
from respmotion.values.slice_motion import inverses_in_plane

_NODE_MM = 8.0  # about half the distance between a motion model's nodes
# A pixel counts a quarter if it must be moved this far, or if the motion around it is strained this much, as it is
# where organs slide. Chosen like the constants in solver.py.
_FAR_MM, _STRAINED = 25.0, 0.1


@dataclass(frozen=True)
class Placed:
    """Slices as samples of a lattice's columns, which run along their normal. Each is (slice, row, column)."""

    values: np.ndarray
    depths: np.ndarray  # along the column, in the lattice's voxels
    weights: np.ndarray  # from 0 to 1


class HeldState:
    """A motion model seen from the state with the weights w_0.

    Point x of frame n shows the reference's tissue from r = x + u_n(x), which the held state has at r + b(r), where
    b inverts u_0. So that tissue must be moved by d_n(x) = u_n(x) + b(x + u_n(x)).
    """

    def __init__(self, motion: MotionModel, weights: np.ndarray) -> None:
        self.motion, self.weights = motion, weights
        nodes = motion.grid
        self._back = motion.field_of(weights).inverse(nodes.halved())
        slopes = [np.gradient(motion.modes, nodes.spacing[axis], axis=2 + axis) for axis in nodes.axes]
        self._slopes = [MotionModel(nodes, slope, motion.weights, forward=False) for slope in slopes]
        rows, apart = motion.modes.reshape(len(weights), -1), motion.weights - weights
        # For each frame: the mean square over the nodes of u_n - u_0, in mm^2.
        self.distances = np.einsum("nk,kl,nl->n", apart, rows @ rows.T, apart) / np.prod(nodes.shape)

    def reach(self, frames: np.ndarray, direction: np.ndarray) -> float:
        """About the furthest that any tissue of these frames is moved along `direction`, in mm."""
        along = np.tensordot(direction.astype(np.float32), self.motion.modes, (0, 1)).reshape(
            len(self.weights), -1
        )
        apart = (self.motion.weights[frames] - self.weights).astype(np.float32)
        return max((float(abs(own @ along).max()) for own in apart), default=0.0)

    def moves(self, frames: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """d_n at `points` (row, column, 3), as (frame, row, column, 3); and the squared strain |grad d_n|^2."""
        states = np.vstack([self.weights, self.motion.weights[frames]]).astype(np.float32)
        moves = np.tensordot(states, self.motion.modes_at(points), 1)
        moves += self._back.at(points + moves)
        strains = [np.tensordot(states[1:] - states[0], slope.modes_at(points), 1) for slope in self._slopes]
        # d_0 would be zero but for the interpolation of b, whose error the frames nearby share.
        return moves[1:] - moves[0], np.sum([(strain**2).sum(-1) for strain in strains], axis=0)


def placed(images: np.ndarray, plane: Grid, frames: np.ndarray, held: HeldState, lattice: Grid) -> Placed:
    """Undoes the motion within the plane by resampling, and keeps the motion through it as a depth.

    images: (slice, row, column) on `plane`, one for each of `frames`
    lattice: with orthogonal axes, the first along the plane's normal
    """
    depth = lattice.to_indices(plane.origin)[0]
    sheet = lattice.plane(depth)
    nodes = sheet.coarsened(_NODE_MM)
    moves, strains = held.moves(frames, nodes.points()[0])
    through, down, across = np.moveaxis(moves @ lattice.directions.T.astype(np.float32), -1, 0)
    doubt = (moves**2).sum(-1) / _FAR_MM**2 + strains / _STRAINED**2

    back = inverses_in_plane(np.stack([down, across], axis=1), nodes).swapaxes(0, 1)
    sources = np.indices(nodes.shape, np.float32)[1:] + back / nodes.spacing[1:, None, None, None]
    through, doubt = (LinearSampler(values, batched=True)(sources) for values in (through, doubt))

    to_pixels = nodes.steps[1:] @ np.linalg.inv(plane.steps)[:, 1:]
    pixels = np.tensordot(to_pixels.T, sources, 1) + plane.to_indices(nodes.origin)[1:, None, None, None]
    on_nodes = np.array([*pixels, depth + through / lattice.spacing[0], (1 + doubt) ** -2], np.float32)
    on_sheet = separable.apply(separable.between(nodes, sheet)[1:], on_nodes)
    pixels, depths, weights = on_sheet[:2], on_sheet[2], on_sheet[3]
    for along, size in zip(pixels, plane.shape[1:]):
        weights *= abs(along - (size - 1) / 2) <= size / 2
    return Placed(_resampled(images, plane, pixels, lattice.spacing[1]), depths, weights)


def _resampled(images: np.ndarray, plane: Grid, pixels: np.ndarray, voxel_mm: float) -> np.ndarray:
    """At `pixels` (2, slice, row, column): from twice the density, or smoothed if the voxels are much larger."""
    matrices, places = [], np.empty_like(pixels)
    for axis, (size, mm) in enumerate(zip(plane.shape[1:], plane.spacing[1:])):
        if voxel_mm > 1.5 * mm:
            sigma = np.sqrt(((voxel_mm / mm) ** 2 - 1) / 12)  # from a pixel's box to a voxel's
            matrices.append(separable.gaussian_weights(np.arange(size), size, sigma))
            places[axis] = pixels[axis]
        else:
            matrices.append(separable.doubling(size))
            places[axis] = 2 * pixels[axis] + 1
    return LinearSampler(separable.apply(matrices, images), batched=True)(places)
