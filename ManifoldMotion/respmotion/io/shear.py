"""Sheared grids, as a tilted CT gantry gives them, resampled at right angles for NIfTI.

NIfTI's sform can hold a shear, but ITK, and so Slicer, either squares it without moving the voxels or refuses the file.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from respmotion.values import DisplacementField, Grid, Volume
from respmotion.values.arrays import as_type

_NEGLIGIBLE = 0.05  # of a voxel, at the far corner: DICOM rounds its positions


def squared_grid(grid: Grid) -> Grid:
    """The smallest grid with right angles that holds this one, and has the same slice planes and rows."""
    # Gram-Schmidt, from the step along a row to the step between slices.
    directions, triangle = np.linalg.qr(grid.steps[::-1].T)
    square = replace(grid, steps=(directions * np.diag(triangle)).T[::-1])
    corners = square.to_indices(grid.to_points(_corners(grid)))
    first, last = np.floor(corners.min(0) + _NEGLIGIBLE), np.ceil(corners.max(0) - _NEGLIGIBLE)
    return replace(square, shape=tuple(last - first + 1), origin=square.to_points(first))


def squared_volume(volume: Volume) -> Volume:
    """The corners that are added get the lowest value: air, or outside a mask."""
    voxels, square = volume.voxels, squared_grid(volume.grid)
    if square.shape == volume.grid.shape:
        return Volume(voxels, square)
    low, high = voxels.min(), voxels.max()
    if voxels.dtype.kind != "f" and _is_label_map(voxels):
        return Volume(_resampled(voxels, volume.grid, square, 0, low), square)
    # Cubic, since a linear shift would blur some slices more than others.
    smooth = _resampled(voxels.astype(np.float32), volume.grid, square, 3, low)
    return Volume(as_type(smooth.clip(low, high), voxels.dtype), square)


def squared_field(field: DisplacementField) -> DisplacementField:
    square = squared_grid(field.grid)
    if square.shape == field.grid.shape:
        return DisplacementField(field.vectors, square)
    vectors = [_resampled(component, field.grid, square, 1, None) for component in field.vectors]
    return DisplacementField(np.array(vectors), square)


def _is_label_map(voxels: np.ndarray) -> bool:
    """Few values, between which nothing may be invented."""
    return len(np.unique(voxels[:, ::2, ::2])) <= 32


def _corners(grid: Grid) -> np.ndarray:
    return np.array(list(product(*((0, size - 1) for size in grid.shape))))


def _resampled(voxels: np.ndarray, grid: Grid, square: Grid, order: int, outside: float | None) -> np.ndarray:
    """Slice by slice, within its plane. Without `outside`, the edge continues."""
    from scipy import ndimage

    matrix = (square.steps @ np.linalg.inv(grid.steps))[1:, 1:].T
    moved = np.empty(square.shape, voxels.dtype)
    for k, image in enumerate(voxels):
        plane = square.plane(k)
        offset = grid.to_indices(plane.origin)[1:]
        ndimage.affine_transform(image, matrix, offset, output=moved[k], order=order, mode="nearest")
        if outside is not None:
            moved[k][~grid.holds(plane.points()[0])] = outside
    return moved
