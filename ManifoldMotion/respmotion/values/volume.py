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
    """Frames that are made or read when they are asked for. Each has its own grid."""

    count: int
    load: Callable[[int], Volume]
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.times is not None:
            object.__setattr__(self, "times", frozen(self.times, float))
            if self.times.shape != (self.count,):
                raise InputError(f"{self.times.size} times do not fit {self.count} frames")

    @classmethod
    def of(cls, frames: np.ndarray, grid: Grid, times: np.ndarray | None = None) -> "VolumeSeries":
        return cls(len(frames), lambda frame: Volume(frames[frame], grid), times)

    def kept(self, most_bytes: float) -> "VolumeSeries":
        """The same frames, of which as many as fit stay in memory once they have been read."""
        held: dict[int, Volume] = {}

        def load(frame: int) -> Volume:
            volume = held.get(frame) or self.load(frame)
            if (len(held) + 1) * volume.voxels.nbytes <= most_bytes:
                held[frame] = volume
            return volume

        return VolumeSeries(self.count, load, self.times)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, frame: int) -> Volume:
        return self.load(range(self.count)[frame])

    def __iter__(self) -> Iterator[Volume]:
        return (self[frame] for frame in range(self.count))
