"""Where the body is in a picture, and the air in its lungs."""

import numpy as np
from scipy import ndimage

from respmotion.values import Volume

_TISSUE = 0.12  # of the picture's range, above its floor
_WALL_MM = 25.0
_TRUNK_MM = 150.0
_LUNG_HU = (-950, -400)


def body_of(picture: Volume) -> np.ndarray:
    """A mask of the body with its lungs. The picture should be smooth."""
    voxels, axes = picture.voxels, picture.grid.axes
    low, high = np.percentile(voxels, [1, 99])
    tissue = voxels > low + _TISSUE * (high - low)
    # Lungs are as dark as the air outside, but have tissue on both sides along most axes.
    enclosed = [
        np.maximum.accumulate(tissue, axis)
        & np.flip(np.maximum.accumulate(np.flip(tissue, axis), axis), axis)
        for axis in axes
    ]
    return np.sum(enclosed, axis=0) >= len(axes) - 1


def under_the_skin(picture: Volume) -> np.ndarray:
    """A mask of the body without its wall."""
    grid = picture.grid
    # Skin often lies on the very edge of a picture, but a thin slab's edges are cuts through the body.
    margins = [(int(length > _TRUNK_MM),) * 2 for length in grid.spacing * grid.shape]
    body = np.pad(body_of(picture), margins)
    if body.all():
        return body
    depth = ndimage.distance_transform_edt(body, grid.spacing)
    return depth[tuple(slice(n, -n or None) for n, _ in margins)] > _WALL_MM


def lungs_of(picture: Volume) -> np.ndarray:
    """A mask of what has the CT number of lung; so it is empty for MR and ultrasound."""
    lung = (_LUNG_HU[0] < picture.voxels) & (picture.voxels < _LUNG_HU[1])
    # Skin has those numbers too where it is blurred into the air, but only in a thin layer.
    return ndimage.binary_opening(np.squeeze(lung), iterations=2).reshape(lung.shape)
