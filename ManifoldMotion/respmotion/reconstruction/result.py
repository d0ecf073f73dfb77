from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.reconstruction.position_model import PositionModel
from respmotion.states import LOW_CONFIDENCE
from respmotion.values import SliceScan, Volume, VolumeSeries
from respmotion.values.arrays import as_type, frozen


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
    states: np.ndarray | None = None  # (frame, dimension), if the method has one space for all positions
    confidence: np.ndarray | None = None  # for each frame, from 0 to 1
    models: tuple[PositionModel, ...] = ()  # without them, volumes are stacks of the chosen slices
    findings: dict[str, Any] = field(default_factory=dict)  # for the report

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

    @property
    def trusted(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.confidence is None else self.confidence >= LOW_CONFIDENCE

    @property
    def coordinates(self) -> np.ndarray:
        """(frame, dimension): the most that is known of each frame's breathing."""
        return self.signal[:, None] if self.states is None else self.embeddings[0].points

    def frame(self, number: int, stack: int = 0) -> Volume:
        if self.models and self.states is not None:
            return self._in_state(self.states[number], stack)
        layout = self.scan.stacks[stack]
        images = [self.scan.positions[p].images[self.chosen[number, p]] for p in layout.members]
        return Volume(layout.voxels(images), layout.grid)

    def typical_of(self, numbers: np.ndarray, stack: int = 0) -> Volume:
        """In the mean state of these frames, or else the one of them that is nearest to it."""
        if self.models and self.states is not None:
            return self._in_state(self.states[numbers].mean(0), stack)
        own = self.coordinates[numbers]
        return self.frame(numbers[((own - own.mean(0)) ** 2).sum(1).argmin()], stack)

    def _in_state(self, state: np.ndarray, stack: int) -> Volume:
        layout = self.scan.stacks[stack]

        def image(p: int) -> np.ndarray:
            model = self.models[p]
            return as_type(
                model.images(state[None])[0].clip(*model.limits), self.scan.positions[p].images.dtype
            )

        return Volume(layout.voxels(list(map(image, layout.members))), layout.grid)

    def frames(self, numbers: Sequence[int], stack: int = 0) -> VolumeSeries:
        times = self.scan.timing.slice_times
        return VolumeSeries(
            len(numbers),
            lambda n: self.frame(numbers[n], stack),
            None if times is None else times[list(numbers)],
        )
