from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.values import SliceScan, Volume, VolumeSeries
from respmotion.values.arrays import frozen


@dataclass(frozen=True, eq=False)
class Embedding:
    """Slices as points in one aligned space."""

    frames: np.ndarray
    points: np.ndarray  # (frame, dimension)


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A volume for the instant of every acquired slice, built when it is asked for."""

    scan: SliceScan
    method: str
    chosen: np.ndarray  # (frame, position): the sample that stands for that instant
    signal: np.ndarray  # for each frame: 0 at a usual exhale, 1 at a usual inhale
    embeddings: tuple[Embedding, ...]  # one, or one for each group of two positions

    def __post_init__(self) -> None:
        object.__setattr__(self, "chosen", frozen(self.chosen, np.int32))
        object.__setattr__(self, "signal", frozen(self.signal, float))
        fits = self.chosen.shape == (len(self.scan), len(self.scan.positions)) and len(self.signal) == len(
            self
        )
        if not fits or self.chosen.min() < 0 or (self.chosen >= self.scan.counts).any():
            raise InputError("the chosen slices do not fit the scan")

    def __len__(self) -> int:
        return len(self.scan)

    def image(self, frame: int, position: int) -> np.ndarray:
        return self.scan.positions[position].images[self.chosen[frame, position]]

    def frame(self, number: int, stack: int = 0) -> Volume:
        layout = self.scan.stacks[stack]
        return Volume(layout.voxels([self.image(number, p) for p in layout.members]), layout.grid)

    def frames(self, numbers: Sequence[int], stack: int = 0) -> VolumeSeries:
        times = self.scan.timing.slice_times
        return VolumeSeries(
            len(numbers),
            lambda n: self.frame(numbers[n], stack),
            None if times is None else times[list(numbers)],
        )
