"""What keeps a field plausible: total variation, which lets organs slide, and a price on crushing tissue."""

import numpy as np

from respmotion.values import separable
from respmotion.values.field import cofactors

_SMOOTH_BELOW = 0.05  # strain under which the variation is priced as its square
_LEAST_JACOBIAN = 0.45
_CRUSH_WEIGHT = 25.0
_REACH = 10.0  # of the preconditioner, in nodes squared


class Regulariser:
    def __init__(self, shape: tuple[int, ...], spacing: np.ndarray, weight: np.ndarray | float) -> None:
        self.spacing, self.weight = spacing.astype(np.float32), np.asarray(weight, np.float32)
        # The cosine transform diagonalises the Laplacian, so its inverse is two small matrix products.
        self._cosines = [np.cos(np.pi * np.outer(np.arange(n), np.arange(n) + 0.5) / n) for n in shape]
        self._cosines = [
            (c / np.linalg.norm(c, axis=1, keepdims=True)).astype(np.float32) for c in self._cosines
        ]
        waves = np.meshgrid(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in shape), indexing="ij")
        self._gain = (1 / (1 + _REACH * np.sum(waves, axis=0))).astype(np.float32)

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Spreads a gradient to the nodes around, as the regulariser would over many steps."""
        return separable.adjoint(self._cosines, self._gain * separable.apply(self._cosines, gradient))

    def __call__(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost for each image, and its gradient."""
        rank = len(nodes)
        strain = np.zeros((rank, *nodes.shape), np.float32)  # (axis, component, image, *nodes)
        lower = [(slice(None),) * (axis + 2) + (slice(None, -1),) for axis in range(rank)]
        upper = [(slice(None),) * (axis + 2) + (slice(1, None),) for axis in range(rank)]
        for axis in range(rank):
            np.subtract(nodes[upper[axis]], nodes[lower[axis]], out=strain[axis][lower[axis]])
            strain[axis] /= self.spacing[axis]
        size = np.sqrt(np.einsum("ac...,ac...->...", strain, strain) + np.float32(_SMOOTH_BELOW**2))
        cost, stress = self.weight * size, strain * (self.weight / size)
        # Only a node under real strain can be crushed, and those are few.
        strained = np.nonzero(size.ravel() > 0.3)[0]
        matrix = strain.reshape(rank, rank, -1)[:, :, strained] + np.eye(rank, dtype=np.float32)[..., None]
        minors = np.array([cofactors(matrix, row) for row in range(rank)])
        shortfall = (_LEAST_JACOBIAN - (matrix[0] * minors[0]).sum(0)).clip(0)
        cost.ravel()[strained] += _CRUSH_WEIGHT * shortfall**2
        stress.reshape(rank, rank, -1)[:, :, strained] -= 2 * _CRUSH_WEIGHT * shortfall * minors
        gradient = np.zeros_like(nodes)
        for axis in range(rank):
            pull = stress[axis][lower[axis]] / self.spacing[axis]
            gradient[upper[axis]] += pull
            gradient[lower[axis]] -= pull
        return cost.reshape(len(cost), -1).sum(1, dtype=float), gradient
