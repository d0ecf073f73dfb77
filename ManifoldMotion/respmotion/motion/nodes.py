"""Reading modes between their nodes."""

import numpy as np
from scipy import sparse

from respmotion.values import Grid


def node_weights(nodes: Grid, points: np.ndarray) -> sparse.csr_array:
    """Trilinear interpolation as a matrix (point, node); the edge continues."""
    last = np.array(nodes.shape) - 1
    places = nodes.to_indices(points).round(4).clip(0, last)
    corners = np.floor(places).astype(int)[:, None] + np.array(list(np.ndindex(2, 2, 2)))
    weights = (1 - abs(places[:, None] - corners)).clip(0).prod(2).astype(np.float32)
    columns = np.ravel_multi_index(tuple(np.moveaxis(corners, -1, 0)), nodes.shape, mode="clip")
    matrix = sparse.csr_array(
        (weights.ravel(), columns.ravel(), 8 * np.arange(len(points) + 1)),
        (len(points), np.prod(nodes.shape)),
    )
    matrix.eliminate_zeros()
    return matrix
