"""The cost of a field at one level of detail, and its gradient."""

import numpy as np

from respmotion.registration.lbfgs import minimise
from respmotion.registration.pyramid import Images, flat, matrices
from respmotion.registration.regulariser import Regulariser
from respmotion.registration.similarity import LocalCorrelation
from respmotion.values import separable
from respmotion.values.sampling import LinearSampler

# In spacings of the level:
_NODE_SPACING = 2.5
_WINDOW = 0.9
_WINDOW_SPACING = 2.0
_MOVING_FINER = 1.6  # sampled more densely, so that linear interpolation favours no shift

_FLOOR = 0.015**2
_VARIATION_AT_4_MM = 0.12
_MASK_WEIGHT = 0.1
_SLIDING = 0.5


class Level:
    """All that depends on the fixed image alone."""

    def __init__(self, fixed: Images, mm: float, smoothness: float = 1) -> None:
        shrunk = fixed.shrunk(mm)
        self.mm, self.grid = mm, shrunk.grid
        self.nodes, self.windows = (self.grid.coarsened(mm * n) for n in (_NODE_SPACING, _WINDOW_SPACING))
        self.spline = matrices(self.nodes, self.grid)
        self.similarity = LocalCorrelation(
            flat(shrunk.voxels, self.grid), matrices(self.grid, self.windows, _WINDOW * mm), _FLOOR
        )
        self.distances = None if shrunk.distances is None else flat(shrunk.distances, self.grid)
        axes, weight = self.grid.axes, smoothness * _VARIATION_AT_4_MM * (mm / 4) ** -0.4
        if shrunk.distances is not None:
            # An outlined organ may slide along its surface.
            at_nodes = separable.apply(matrices(self.grid, self.nodes), flat(shrunk.distances, self.grid))
            weight = weight * (1 - _SLIDING * np.exp(-((at_nodes / (_NODE_SPACING * mm)) ** 2)))
        self.shape = tuple(self.nodes.shape[axis] for axis in axes)
        self.regulariser = Regulariser(self.shape, self.nodes.spacing[axes], weight)


class Problem:
    """A level, and a batch of moving images."""

    def __init__(self, level: Level, moving: Images) -> None:
        self.level, moving = level, moving.shrunk(level.mm, _MOVING_FINER)
        axes, grid = moving.grid.axes, moving.grid
        self._sampler = LinearSampler(flat(moving.voxels, grid), batched=True)
        self._distance = None
        if moving.distances is not None and level.distances is not None:
            self._distance = LinearSampler(flat(moving.distances, grid), batched=True)
        self._rest = flat(level.grid.indices_in(grid)[axes], level.grid)[:, None]
        to_index = level.grid.directions[level.grid.axes] @ np.linalg.inv(grid.steps)[:, axes]
        self._to_index = to_index.astype(np.float32)

    def _indices(self, nodes: np.ndarray) -> np.ndarray:
        indices = separable.apply(self.level.spline, np.tensordot(self._to_index.T, nodes, 1))
        indices += self._rest
        return indices

    def weights(self, nodes: np.ndarray) -> np.ndarray:
        """Of the windows: what has left the moving image's field of view has no say."""
        indices, level = self._indices(nodes), self.level
        inside = np.all([abs(i - (n - 1) / 2) < n / 2 for i, n in zip(indices, self._sampler.shape)], axis=0)
        per_node = np.float32(np.prod(level.nodes.shape) / np.prod(level.windows.shape))
        return per_node * separable.apply(level.similarity.windows, inside)

    def mismatch(self, nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The data term of each image, and its gradient."""
        level, indices = self.level, self._indices(nodes)
        warped, slopes = self._sampler.with_slopes(indices)
        cost, by_voxel = level.similarity.with_gradient(warped, weights)
        slopes *= by_voxel
        if self._distance is not None and level.distances is not None:
            distances, normals = self._distance.with_slopes(indices)
            apart = (distances - level.distances) / np.float32(level.mm)
            weight = np.float32(_MASK_WEIGHT * np.prod(level.nodes.shape) / np.prod(level.grid.shape))
            # Robust, so that a stray island in one mask cannot drag the tissue around it.
            cost = cost + weight * np.log1p(apart**2).reshape(len(apart), -1).sum(1, dtype=float)
            slopes += normals * (2 * weight / np.float32(level.mm) * apart / (1 + apart**2))
        return cost, np.tensordot(self._to_index, separable.adjoint(level.spline, slopes), 1)

    def cost(self, nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (data, pull), (prior, restraint) = self.mismatch(nodes, weights), self.level.regulariser(nodes)
        return data + prior, pull + restraint

    def solved(self, nodes: np.ndarray, evaluations: int, reach: float = 1) -> np.ndarray:
        weights, level = self.weights(nodes), self.level
        return minimise(
            lambda n: self.cost(n, weights),
            nodes,
            evaluations,
            reach * level.mm,
            level.regulariser.precondition,
        )

    def around_nodes(self, by_window: np.ndarray) -> np.ndarray:
        return separable.apply(matrices(self.level.windows, self.level.nodes, self.level.mm), by_window)

    def local_costs(self, nodes: np.ndarray) -> np.ndarray:
        """How badly the images match around each node."""
        return self.around_nodes(self.level.similarity.costs(self._sampler(self._indices(nodes))))
