import numpy as np
import SimpleITK as sitk

from respmotion.errors import InputError
from respmotion.registration.warping import resampled
from respmotion.values import Grid, Volume
from respmotion.values.itk import to_itk


def mask_on(mask: Volume, grid: Grid, what: str = "the mask") -> np.ndarray:
    """Every voxel that is not zero is inside."""
    inside = (
        resampled(Volume((mask.voxels != 0).astype(np.float32), mask.grid), grid, outside=0).voxels >= 0.5
    )
    wanted = np.count_nonzero(mask.voxels) * abs(np.linalg.det(mask.grid.steps) / np.linalg.det(grid.steps))
    if len(grid.axes) == 3 and inside.sum() < wanted / 2:
        # A thin mask may lie between the voxels' centres. It then gets the voxels that hold most of it.
        points = mask.grid.to_points(np.argwhere(mask.voxels))
        held = grid.holds(points)
        indices = np.rint(grid.to_indices(points[held])).astype(int)
        cells, counts = np.unique(np.ravel_multi_index(indices.T, grid.shape, "clip"), return_counts=True)
        if inside.sum() < wanted * held.mean() / 2:
            inside.flat[cells[np.argsort(-counts)[: int(np.ceil(wanted * held.mean()))]]] = True
    if inside.all() or not inside.any():
        raise InputError(f"{what} is {'full' if inside.any() else 'empty'} where the image is")
    return inside


def signed_distance(mask: Volume, grid: Grid) -> Volume:
    """To the mask's surface in mm, negative inside."""
    image = to_itk(mask_on(mask, grid).astype(np.uint8), grid)
    distance = sitk.GetArrayFromImage(sitk.SignedMaurerDistanceMap(image, False, False, True))
    # ITK measures from the centres of the outermost voxels inside.
    return Volume(distance - np.float32(grid.spacing[grid.axes].min() / 2), grid)


def dice(a: np.ndarray, b: np.ndarray) -> float:
    return float(2 * np.logical_and(a, b).sum() / max(np.count_nonzero(a) + np.count_nonzero(b), 1))
