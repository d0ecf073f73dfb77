"""The regulariser makes folds rare; this removes the last of them."""

import numpy as np

from respmotion.convergence import note_convergence
from respmotion.values.field import determinant

_LEAST_JACOBIAN = 0.02
_ROUNDS = 300


def unfolded(nodes: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Relaxes the corners of each cell that is folded at any of them, until none is."""
    rank, shape = len(nodes), nodes.shape[1:]
    per_voxel = spacing.astype(np.float32).reshape(-1, 1)
    values = nodes.reshape(rank, -1) / per_voxel
    strides = np.array([int(np.prod(shape[axis + 2 :])) for axis in range(rank)])
    corners = np.array(list(np.ndindex((2,) * rank))) @ strides
    is_cell = np.zeros(shape, bool)
    is_cell[(slice(None), *(slice(-1),) * rank)] = True
    cells = np.flatnonzero(is_cell)
    for _ in range(_ROUNDS):
        cells = cells[_least_jacobian(values[:, corners[:, None] + cells]) < _LEAST_JACOBIAN]
        if not len(cells):
            break
        loose = np.unique(cells[:, None] + corners)
        places = np.unravel_index(loose, shape)[1:]
        around = [loose - stride * (place > 0) for stride, place in zip(strides, places)]
        around += [loose + stride * (place < n - 1) for stride, place, n in zip(strides, places, shape[1:])]
        values[:, loose] += 0.5 * (values[:, around].mean(1) - values[:, loose])
        cells = np.unique((loose[:, None] - corners).clip(0))
        cells = cells[is_cell.ravel()[cells]]
    folded = int((_least_jacobian(values[:, corners[:, None] + cells]) <= 0).sum()) if len(cells) else 0
    note_convergence("Removal of folds", not folded, f"{folded} cells of the field still fold")
    return (values * per_voxel).reshape(nodes.shape)


def _least_jacobian(corners: np.ndarray) -> np.ndarray:
    """`corners` is (component, corner, cell), in nodes."""
    rank = len(corners)
    cube = corners.reshape(rank, *(2,) * rank, -1)
    matrix = [[np.diff(cube[a], axis=b) + np.float32(a == b) for b in range(rank)] for a in range(rank)]
    return determinant(matrix).reshape(2**rank, -1).min(0)
