"""Each position's slices at one level of detail, and how they compare with the moved reference."""

from typing import NamedTuple

import numpy as np

from respmotion.motion.nodes import node_weights
from respmotion.motion.slices.levels import Level
from respmotion.motion.slices.reference import Reference
from respmotion.parallel import each
from respmotion.states.anatomy import shares_anatomy
from respmotion.values import Grid, SlicePosition, SliceScan, separable
from respmotion.values.stack import Stack

_BLUR = 0.4  # of the level's spacing
_POOL_MM = 6.0
_KEPT, _LEAST_KEPT = 0.6, 0.2  # of a stack's pixels, and of one position's; the rest is air or flat tissue
_ROBUST = 4.0  # a residual counts half at this many times its pixel's variance
_FLOOR = 1.0  # times the median variance
_BLOCK_MM = 40.0


class Comparison(NamedTuple):
    residuals: np.ndarray  # (slice, pixel): the slice less the moved reference
    slopes: np.ndarray  # (3, slice, pixel): of the moved reference, along the axes of its table
    entries: np.ndarray  # (slice, pixel): of that table
    modes: np.ndarray  # (3, mode, pixel), in entries


class View:
    """The pixels of one position that can show motion."""

    def __init__(
        self,
        position: SlicePosition,
        images: np.ndarray,
        kept: np.ndarray,
        reference: Reference,
        nodes: Grid,
        plane: Grid,
        through: float,
    ) -> None:
        """`images` and `kept` (row, column) lie on `plane`. `through`: how far its slopes across the plane hold."""
        self.frames, self.reference, self.through = position.frames, reference, through
        self.images, self._kept = images[:, kept], kept
        points = plane.points()[0, kept]
        self._rest = reference.grid.to_indices(points).T.astype(np.float32)
        self.to_entries = np.linalg.inv(reference.grid.steps).astype(np.float32)
        weights = node_weights(nodes, points)
        self.nodes = np.unique(weights.indices)
        self._from_nodes = weights[:, self.nodes]
        self.to_nodes = self._from_nodes.T.tocsr()
        self.pixel_volume = float(plane.spacing.prod() / nodes.spacing.prod())  # in cells of the nodes
        self._pool = separable.between(plane, plane, _POOL_MM)[1:]
        self._coverage = separable.apply(self._pool, kept)[kept]
        # The black squares of a chequerboard, whose squares are wide enough to err independently.
        self.black = (np.argwhere(kept) * plane.spacing[1:] // _BLOCK_MM).sum(1) % 2 == 0

    def compare(self, modes: np.ndarray, weights: np.ndarray, samples: np.ndarray | slice) -> Comparison:
        """`modes` is (node, mode, 3) in LPS mm, and `weights` (slice, mode) belongs to these `samples`."""
        own = (modes[self.nodes] @ self.to_entries).reshape(len(self.nodes), -1)
        at_pixels = np.ascontiguousarray((self._from_nodes @ own).reshape(-1, *modes.shape[1:]).T)
        indices = weights @ at_pixels
        indices += self._rest[:, None]
        moved, slopes, entries = self.reference.read(indices)
        slopes[0] *= np.float32(self.through)
        return Comparison(self.images[samples] - moved, slopes, entries, at_pixels)

    def weighed(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each residual (slice, pixel), and the variance of each pixel's.

        The variance is local, so that a heartbeat or a churning gut, which no mode explains, has little say.
        """
        squares = residuals**2
        image = np.zeros(self._kept.shape, np.float32)
        image[self._kept] = squares.mean(0)
        variance = separable.apply(self._pool, image)[self._kept] / self._coverage
        variance += _FLOOR * np.median(variance) + np.float32(1e-8)
        squares /= _ROBUST
        squares += variance
        return np.reciprocal(squares, out=squares), variance


def views_of(scan: SliceScan, steadied: SliceScan, nodes: Grid, level: Level, scale: float) -> list[View]:
    """Of every position, with intensities divided by `scale`."""
    return [
        view for stack in scan.stacks for view in _views_of_stack(scan, steadied, stack, nodes, level, scale)
    ]


def _views_of_stack(
    scan: SliceScan, steadied: SliceScan, stack: Stack, nodes: Grid, level: Level, scale: float
) -> list[View]:
    mm = level.pixel_mm

    def shrunk(p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        position, plane = scan.positions[p], scan.positions[p].plane.coarsened(mm)
        matrices = separable.between(position.plane, plane, _BLUR * mm)[1:]
        images = separable.apply(matrices, position.images) / np.float32(scale)
        mean = separable.apply(matrices, steadied.positions[p].images.mean(0, dtype=np.float32))
        mean /= np.float32(scale)
        # What 2 mm of motion would change, and a share of what does change.
        edges = sum((2 * slope) ** 2 for slope in np.gradient(mean, *plane.spacing[1:]))
        return images, mean, separable.blurred((edges + images.var(0) / 4)[None], plane, _POOL_MM)[0]

    images, means, evidence = zip(*each(shrunk, stack.members))
    thickness = scan.positions[stack.members[0]].plane.spacing[0]
    # Overlapping slices hold no more detail than half their thickness.
    reference = Reference(stack, list(means), (max(thickness / 2, 0.45 * mm, level.across_mm), mm, mm))
    through = float(shares_anatomy(steadied, stack))
    least = np.quantile(evidence, 1 - _KEPT)

    def view(n: int) -> View:
        position = scan.positions[stack.members[n]]
        plane = position.plane.coarsened(mm)
        plane = Grid(plane.shape, plane.origin, np.vstack([stack.grid.steps[0], plane.steps[1:]]))
        kept = evidence[n] >= min(least, np.quantile(evidence[n], 1 - _LEAST_KEPT))
        return View(position, images[n], kept, reference, nodes, plane, through)

    return each(view, range(len(images)))
