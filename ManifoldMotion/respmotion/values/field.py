from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respmotion.errors import InputError
from respmotion.values import separable
from respmotion.values.arrays import frozen, require_finite
from respmotion.values.grid import Grid
from respmotion.values.inversion import sources_of
from respmotion.values.sampling import LinearSampler


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """Maps a point x of the fixed image to x + u(x) in the moving one. Linear between its nodes."""

    vectors: np.ndarray  # (3, *grid.shape): left, posterior and superior, in mm
    grid: Grid

    def __post_init__(self) -> None:
        object.__setattr__(self, "vectors", frozen(self.vectors, np.float32))
        require_finite(self.vectors, "the displacement field")
        if self.vectors.shape != (3, *self.grid.shape):
            raise InputError(f"vectors of shape {self.vectors.shape} do not fit a grid of {self.grid.shape}")

    @classmethod
    def zero(cls, grid: Grid) -> "DisplacementField":
        return cls(np.zeros((3, *grid.shape), np.float32), grid)

    @cached_property
    def _samplers(self) -> list[LinearSampler]:
        return [LinearSampler(component) for component in self.vectors]

    def at(self, points: np.ndarray) -> np.ndarray:
        """The displacement of `points` (..., 3)."""
        indices = np.ascontiguousarray(np.moveaxis(self.grid.to_indices(points), -1, 0), np.float32)
        return np.stack([sampler(indices) for sampler in self._samplers], axis=-1)

    def on(self, grid: Grid) -> "DisplacementField":
        if np.allclose(grid.directions, self.grid.directions, atol=1e-6):
            return DisplacementField(separable.apply(separable.between(self.grid, grid), self.vectors), grid)
        return DisplacementField(np.moveaxis(self.at(grid.points()), -1, 0), grid)

    def scaled(self, factor: float) -> "DisplacementField":
        return DisplacementField(self.vectors * np.float32(factor), self.grid)

    def then(self, other: "DisplacementField") -> "DisplacementField":
        """This mapping followed by `other`, on this grid."""
        arrived = np.moveaxis(self.grid.coordinates() + self.vectors, 0, -1)
        return DisplacementField(self.vectors + np.moveaxis(other.at(arrived), -1, 0), self.grid)

    def sources(self, points: np.ndarray) -> np.ndarray:
        """The points that are mapped to `points` (n, 3)."""
        return sources_of(points, self.at, self.grid)

    def inverse(self, grid: Grid | None = None) -> "DisplacementField":
        """With nodes on `grid`, or else on this field's."""
        grid = grid or self.grid
        points = grid.points().reshape(-1, 3)
        return DisplacementField((self.sources(points) - points).T.reshape(3, *grid.shape), grid)

    def jacobian(self) -> np.ndarray:
        """The determinant at each node: the change in volume, and zero or less where the mapping folds."""
        in_voxels = np.tensordot(np.linalg.inv(self.grid.steps).T.astype(np.float32), self.vectors, 1)
        axes = self.grid.axes
        matrix = [[np.gradient(in_voxels[a], axis=b) + np.float32(a == b) for b in axes] for a in axes]
        return determinant(matrix)


def determinant(matrix: list[list[np.ndarray]] | np.ndarray) -> np.ndarray:
    return np.sum([entry * cofactor for entry, cofactor in zip(matrix[0], cofactors(matrix, 0))], axis=0)


def cofactors(matrix: list[list[np.ndarray]] | np.ndarray, row: int) -> list[np.ndarray]:
    """Of one row of a 2 x 2 or 3 x 3 matrix whose entries are arrays."""
    if len(matrix) == 2:
        other = matrix[1 - row]
        return [other[1], -other[0]] if row == 0 else [-other[1], other[0]]
    a, b = matrix[(row + 1) % 3], matrix[(row + 2) % 3]
    return [a[(c + 1) % 3] * b[(c + 2) % 3] - a[(c + 2) % 3] * b[(c + 1) % 3] for c in range(3)]
