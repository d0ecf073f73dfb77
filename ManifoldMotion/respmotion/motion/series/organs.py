"""Where the organs are, when the user has drawn them on one frame or not at all."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from respmotion.parallel import each
from respmotion.registration.body import body_of
from respmotion.registration.masks import signed_distance
from respmotion.registration.pyramid import Images, voxel_size
from respmotion.registration.warping import resampled, warp
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries

_MOVING_SHARE = 0.3  # of the motion where it is largest


def moving_organs(reference: Volume, fields: Sequence[DisplacementField], grid: Grid) -> Volume:
    """The part of the body that breathing moves."""
    soft = Images.of(reference).shrunk(3 * voxel_size(grid), 3)
    voxels = resampled(Volume(soft.voxels[0], soft.grid), grid).voxels
    body = body_of(Volume(voxels, grid))
    mean = np.sum([field.vectors for field in fields], axis=0) / len(fields)
    spread = np.sqrt(np.sum([((field.vectors - mean) ** 2).sum(0) for field in fields], axis=0))
    motion = resampled(Volume(spread, fields[0].grid), grid).voxels * body
    moving = ndimage.binary_fill_holes((motion >= _MOVING_SHARE * np.percentile(motion, 98)).squeeze())
    organs = moving.reshape(grid.shape) & body
    if organs.all() or not organs.any():
        organs = voxels > np.median(voxels)
    return Volume(organs.astype(np.float32), grid)


def frame_drawn_on(mask: Volume, series: VolumeSeries) -> int:
    """The frame whose edges follow the mask's surface most closely."""
    first = series[0].grid
    size = voxel_size(first)
    grid = first.coarsened(max(size, 2))
    distance = signed_distance(mask, grid).voxels
    surface = abs(distance) <= max(size, 2)
    normals = [np.gradient(distance, grid.spacing[axis], axis=axis)[surface] for axis in grid.axes]

    def fit(frame: int) -> float:
        voxels = resampled(series[frame], grid).voxels.astype(np.float32)
        slopes = [np.gradient(voxels, grid.spacing[axis], axis=axis)[surface] for axis in grid.axes]
        return float(np.mean(np.sum(np.multiply(slopes, normals), axis=0) ** 2))

    return int(np.argmax(each(fit, range(len(series)), "Matching the mask")))


def carried(mask: Volume, field: DisplacementField, grid: Grid) -> Volume:
    """A mask of the moving image on the fixed image's `grid`, as a share of each voxel."""
    share, seen = warp(Volume((mask.voxels != 0).astype(np.float32), mask.grid), field, grid, sharp=False)
    return Volume(share * seen, grid)
