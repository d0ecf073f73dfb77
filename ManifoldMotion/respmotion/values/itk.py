"""To and from SimpleITK, whose axes run (i, j, k)."""

import numpy as np
import SimpleITK as sitk

from respmotion.values.grid import Grid


def grid_of(image: sitk.Image) -> Grid:
    """A 2D image becomes one slice; a fourth axis is left out."""
    rank = image.GetDimension()
    kept = min(rank, 3)
    size, origin, columns = np.ones(3, int), np.zeros(3), np.eye(3)
    size[:kept], origin[:kept] = image.GetSize()[:kept], image.GetOrigin()[:kept]
    columns[:kept, :kept] = (np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing())[
        :kept, :kept
    ]
    return Grid(tuple(size[::-1]), origin, columns.T[::-1])


def to_itk(voxels: np.ndarray, grid: Grid) -> sitk.Image:
    """`voxels` is (k, j, i), or (k, j, i, component)."""
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetOrigin(grid.origin.tolist())
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetDirection(grid.directions[::-1].T.ravel().tolist())
    return image
