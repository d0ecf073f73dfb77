"""A lesion's peak and width, and line profiles through it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from respmotion.values import Volume, separable

AXES = ("left-right", "front-back", "foot-head")
OFFSETS_MM = np.arange(-40, 40.1, 0.5)
_NEAR_MM = 12.0


@dataclass(frozen=True)
class Lesion:
    centre: np.ndarray
    peak: float  # the mean of the hottest 3 mm or so, since one voxel is mostly noise
    widths: list[float | None]  # at half the peak, in mm along each axis


def profiles(volume: Volume, through: np.ndarray) -> np.ndarray:
    """(axis, offset)."""
    points = through + np.eye(3)[:, None] * OFFSETS_MM[:, None]
    return ndimage.map_coordinates(
        volume.voxels, np.moveaxis(volume.grid.to_indices(points), -1, 0), order=1, mode="nearest"
    )


def lesion_near(volume: Volume, point: np.ndarray) -> Lesion:
    points, smooth = volume.grid.points(), separable.blurred(volume.voxels, volume.grid, 1.2)
    apart = np.linalg.norm(points - point, axis=-1)
    near = apart <= max(_NEAR_MM, apart.min())
    hottest, peak = points[near][smooth[near].argmax()], float(smooth[near].max())
    around = np.linalg.norm(points - hottest, axis=-1) <= _NEAR_MM
    centre = np.average(points[around], 0, (smooth[around] - 0.6 * peak).clip(0) + 1e-20)
    return Lesion(centre, peak, [_width(line, peak / 2) for line in profiles(volume, centre)])


def _width(line: np.ndarray, half: float) -> float | None:
    """None where the profile never falls that far."""
    sides = [side < half for side in (line[len(line) // 2 :], line[len(line) // 2 :: -1])]
    step = OFFSETS_MM[1] - OFFSETS_MM[0]
    return (
        float(step * (sum(side.argmax() for side in sides) - 1))
        if all(side.any() and not side[0] for side in sides)
        else None
    )


def most_gained(corrected: Volume, uncorrected: Volume) -> np.ndarray:
    """Among local maxima of the corrected image."""
    grid = corrected.grid
    smooth = separable.blurred(corrected.voxels, grid, 3)
    spot = (smooth - separable.blurred(corrected.voxels, grid, 9)).clip(0)
    gain = (
        (smooth - separable.blurred(uncorrected.voxels, grid, 3)).clip(0)
        * spot
        * (smooth == ndimage.maximum_filter(smooth, 3))
    )
    return grid.to_points(np.unravel_index(gain.argmax(), grid.shape))
