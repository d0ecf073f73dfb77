"""The cost M of embedding one dataset: an embedding Y (n, d) costs trace(Y' M Y)."""

import numpy as np

from respmotion.manifold.distances import gaussian, nearest_others, normalised

_REGULARISATION = 1e-3  # of the trace of each local Gram matrix
_BATCH_VALUES = 2**21


def lle_weights(squared: np.ndarray, neighbours: int) -> np.ndarray:
    """Rows that sum to one and rebuild each point from its neighbours (equation 4.1), from distances alone."""
    near = nearest_others(squared, neighbours)
    weights = np.zeros_like(squared)
    points = np.arange(len(squared))
    for rows in np.array_split(points, min(len(points), 1 + len(points) * neighbours**2 // _BATCH_VALUES)):
        spokes = squared[rows[:, None], near[rows]]
        gram = (spokes[:, :, None] + spokes[:, None] - squared[near[rows, :, None], near[rows, None]]) / 2
        ridge = _REGULARISATION * np.where(spokes.any(1), spokes.sum(1), 1)
        gram += ridge[:, None, None] * np.eye(neighbours)
        solved = np.linalg.solve(gram, np.ones((len(rows), neighbours, 1)))[..., 0]
        weights[rows[:, None], near[rows]] = solved / solved.sum(1, keepdims=True)
    return weights


def lle_cost(squared: np.ndarray, neighbours: int) -> np.ndarray:
    """Locally linear embedding, equation 4.3."""
    residual = np.eye(len(squared)) - lle_weights(squared, neighbours)
    return residual.T @ residual


def laplacian_cost(squared: np.ndarray, neighbours: int, sigma: float = 0.5) -> np.ndarray:
    """Laplacian eigenmaps: the Laplacian of the heat kernel on the neighbour graph."""
    linked = np.zeros(squared.shape, bool)
    np.put_along_axis(linked, nearest_others(squared, neighbours), True, axis=1)
    weights = gaussian(normalised(squared), sigma) * (linked | linked.T)
    return np.diag(weights.sum(1)) - weights
