from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respmotion.values import separable
from respmotion.values.field import DisplacementField
from respmotion.values.grid import Grid
from respmotion.values.sampling import LinearSampler

_SLICES_APART_MM = 1000.0  # stacks 2D fields into one 3D field in which they cannot meet


def inverses_in_plane(fields: np.ndarray, nodes: Grid) -> np.ndarray:
    """Of `fields` (field, 2, row, column), in mm down and across on the one plane of `nodes`; in the same form."""
    down, across = fields.swapaxes(0, 1)
    stacked = Grid(down.shape, np.zeros(3), np.diag([_SLICES_APART_MM, *nodes.spacing[1:]]))
    inverse = DisplacementField(np.array([np.zeros_like(down), down, across]), stacked).inverse()
    return inverse.vectors[1:].swapaxes(0, 1)


class Sampling:
    """Where the pixels of `target` look in an image on `source`, under fields on `nodes`."""

    def __init__(self, nodes: Grid, target: Grid, source: Grid) -> None:
        self.spline = separable.between(nodes, target)[1:]
        self.per_mm = (1 / source.spacing[1:]).astype(np.float32)[:, None, None, None]
        self._rest = nodes.indices_in(source)[1:]

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        """(2, field, row, column). A linear spline carries the nodes' own places exactly."""
        return separable.apply(self.spline, fields.swapaxes(0, 1) * self.per_mm + self._rest)


@dataclass(frozen=True, eq=False)
class SliceMotion:
    """The images of one plane as a template that a few modes deform: image(x) = template(x + scores . modes(x))."""

    plane: Grid
    template: np.ndarray  # (row, column)
    modes: np.ndarray  # (mode, 2, *nodes) in mm down and across; the nodes span the plane

    @cached_property
    def nodes(self) -> Grid:
        intervals = (np.array(self.plane.shape) - 1).clip(1) / np.array(
            [1, *(n - 1 for n in self.modes.shape[2:])]
        )
        return Grid((1, *self.modes.shape[2:]), self.plane.origin, self.plane.steps * intervals[:, None])

    @cached_property
    def _sharp(self) -> tuple[LinearSampler, Sampling]:
        dense = separable.apply([separable.doubling(n) for n in self.template.shape], self.template)
        grid = Grid(
            (1, *dense.shape), self.plane.to_points((0, -0.5, -0.5)), self.plane.steps * [[1], [0.5], [0.5]]
        )
        return LinearSampler(dense), Sampling(self.nodes, self.plane, grid)

    def fields(self, scores: np.ndarray) -> np.ndarray:
        flat = scores.astype(np.float32) @ self.modes.reshape(len(self.modes), -1)
        return flat.reshape(len(scores), *self.modes.shape[1:])

    def images(self, scores: np.ndarray) -> np.ndarray:
        """(sample, mode) gives (sample, row, column)."""
        sampler, sampling = self._sharp
        return sampler(sampling(self.fields(scores)))
