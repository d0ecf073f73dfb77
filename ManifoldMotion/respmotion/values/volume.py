from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.values.arrays import frozen
from respmotion.values.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        object.__setattr__(self, "voxels", frozen(self.voxels))
        if self.voxels.shape != self.grid.shape:
            raise InputError(f"voxels of shape {self.voxels.shape} do not fit a grid of {self.grid.shape}")


@dataclass(frozen=True, eq=False)
class VolumeSeries:
    """Frames on one grid, made or read when they are asked for."""

    grid: Grid
    count: int
    load: Callable[[int], np.ndarray]
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.times is not None:
            object.__setattr__(self, "times", frozen(self.times, float))
            if self.times.shape != (self.count,):
                raise InputError(f"{self.times.size} times do not fit {self.count} frames")

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, frame: int) -> Volume:
        return Volume(self.load(range(self.count)[frame]), self.grid)

    def __iter__(self) -> Iterator[Volume]:
        return (self[frame] for frame in range(self.count))
