"""Levels of detail in mm, so that anisotropic voxels cost nothing."""

from dataclasses import dataclass

import numpy as np

from respmotion.values import Grid, Volume, separable

LEVELS_MM = (16, 11, 8, 5.6, 4, 2.8, 2, 1.4, 1)
_MOST_VOXELS = 4.5e6  # at one level, which bounds time and memory
_MASK_REACH_MM = 20.0  # further from its surface, a mask has no say
_BLUR = 0.35  # of a level's spacing


def voxel_size(grid: Grid) -> float:
    return float(grid.spacing[grid.axes].prod() ** (1 / len(grid.axes)))


def level_spacings(grid: Grid, finest: float) -> list[float]:
    """From coarse to fine, ending at `finest`, at the image's own voxels, or at the limit of size."""
    last = max(finest, voxel_size(grid))
    widest = (grid.spacing * grid.shape).max() / 8
    spacings = [mm for mm in LEVELS_MM if 1.15 * last < mm <= widest] + [last]
    return [mm for mm in spacings if np.prod(grid.coarsened(mm).shape) <= _MOST_VOXELS] or spacings[:1]


@dataclass(frozen=True)
class Images:
    """A batch on one grid, with the distance to its mask's surface where there is one."""

    voxels: np.ndarray  # (image, k, j, i)
    grid: Grid
    distances: np.ndarray | None = None

    @classmethod
    def of(cls, volume: Volume, distance: Volume | None = None) -> "Images":
        return cls(volume.voxels[None], volume.grid, None if distance is None else distance.voxels[None])

    def normalised(self) -> "Images":
        """With a range of one around zero, which single precision and the correlation's floor rely on."""
        rows = self.voxels.reshape(len(self.voxels), -1)
        sample = rows[:, :: max(self.voxels.size // 200_000, 1) | 1].astype(np.float32)
        low, high = np.percentile(sample, [1, 99.5], axis=1).astype(np.float32)
        span = np.where(high > low, high - low, np.ptp(sample, axis=1))
        voxels = self.voxels - ((low + high) / 2)[:, None, None, None]
        voxels /= np.where(span > 0, span, 1)[:, None, None, None]
        distances = None if self.distances is None else self.distances.clip(-_MASK_REACH_MM, _MASK_REACH_MM)
        return Images(voxels, self.grid, distances)

    def shrunk(self, mm: float, finer: float = 1) -> "Images":
        """With the detail of level `mm`, on a grid `finer` times as dense."""
        grid = self.grid.coarsened(mm / finer)
        blur = np.sqrt(((_BLUR * mm) ** 2 - (0.3 * self.grid.spacing) ** 2).clip(0))
        matrices = separable.between(self.grid, grid, blur)
        distances = None if self.distances is None else separable.apply(matrices, self.distances)
        return Images(separable.apply(matrices, self.voxels), grid, distances)


def flat(values: np.ndarray, grid: Grid) -> np.ndarray:
    """Without the grid's axes of one voxel."""
    return values.reshape(*values.shape[:-3], *(grid.shape[axis] for axis in grid.axes))


def matrices(source: Grid, target: Grid, blur_mm: float = 0) -> list[np.ndarray]:
    """For flat arrays."""
    every = separable.between(source, target, blur_mm)
    return [every[axis] for axis in source.axes]
