from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.parallel import WORKERS, each
from respmotion.reconstruction.position_model import PositionModel
from respmotion.states import LOW_CONFIDENCE
from respmotion.states.postures import Postures, shifted
from respmotion.values import SliceScan, Volume, VolumeSeries
from respmotion.values.arrays import as_type, frozen
from respmotion.values.motion import MotionModel

_SAME_PLANE_MM = 1.0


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
    motion: MotionModel | None = None  # from each frame back to the scan's mean state
    bound_mm: np.ndarray | None = None  # (frame,): how far its state may be off, in the organs that move most
    postures: Postures | None = None  # the models show the patient with the shifts within each plane undone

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
    def usable(self) -> np.ndarray:
        """The trusted frames. If most are not, a check has failed, and only the far worse ones are left out."""
        if self.confidence is None or self.trusted.mean() > 0.5:
            return self.trusted
        return self.confidence > np.percentile(self.confidence, 75) / 2

    @property
    def coordinates(self) -> np.ndarray:
        """(frame, dimension): the most that is known of each frame's breathing."""
        return self.signal[:, None] if self.states is None else self.embeddings[0].points

    @property
    def posture_of(self) -> np.ndarray:
        """(frame,): 0 while the patient lies as for the longest part of the scan."""
        return self.postures.of_frame if self.postures else np.zeros(len(self), int)

    def frame(self, number: int, stack: int = 0) -> Volume:
        if self.models and self.states is not None:
            return self._in_state(self.states[number], self.posture_of[number], stack)

        def image(p: int) -> np.ndarray:
            position, sample = self.scan.positions[p], self.chosen[number, p]
            taken_in = self.posture_of[position.frames[sample]]
            return self._moved(position.images[sample], p, taken_in, self.posture_of[number])

        return self._stacked(image, stack, self.posture_of[number])

    def standing_for(self, numbers: np.ndarray) -> np.ndarray:
        """The frames whose mean state `typical_of` shows: all of these, or else the one nearest to their mean."""
        if self.models:
            return numbers
        own = self.coordinates[numbers]
        return numbers[((own - own.mean(0)) ** 2).sum(1).argmin(keepdims=True)]

    def typical_of(self, numbers: np.ndarray, stack: int = 0) -> Volume:
        """These frames, which share a posture, as one volume."""
        if self.models and self.states is not None:
            return self._in_state(self.states[numbers].mean(0), self.posture_of[numbers[0]], stack)
        return self.frame(self.standing_for(numbers)[0], stack)

    def _in_state(self, state: np.ndarray, posture: int, stack: int) -> Volume:
        def image(p: int) -> np.ndarray:
            model, dtype = self.models[p], self.scan.positions[p].images.dtype
            return self._moved(
                as_type(model.images(state[None])[0].clip(*model.limits), dtype), p, 0, posture
            )

        return self._stacked(image, stack, posture)

    def _stacked(self, image: Callable[[int], np.ndarray], stack: int, posture: int) -> Volume:
        """From the `image` of each position. One that never saw this posture may show another plane of the body."""
        layout = self.scan.stacks[stack]
        # One task a worker, since an image takes under a millisecond.
        shares = each(lambda own: list(map(image, own)), np.array_split(layout.members, WORKERS))
        images = [*chain(*shares)]
        if self.postures and len(self.postures) > 1:
            frames = [self.scan.positions[p].frames for p in layout.members]
            aside = np.array([self.postures.unseen_by(own, posture) for own in frames]) @ layout.grid.normal
            if abs(aside).max() > _SAME_PLANE_MM:
                images = layout.replanned(images, aside, blended=bool(self.models))
        return Volume(layout.voxels(images), layout.grid)

    def _moved(self, image: np.ndarray, p: int, before: int, after: int) -> np.ndarray:
        """An image of position `p`, from one posture to another."""
        if not self.postures or before == after:
            return image
        start, end = (
            self.postures.pixels(self.scan.positions[p].plane, posture) for posture in (before, after)
        )
        return shifted(image, (end[0] - start[0], end[1] - start[1]))

    def frames(self, numbers: Sequence[int], stack: int = 0) -> VolumeSeries:
        times = self.scan.timing.slice_times
        return VolumeSeries(
            len(numbers),
            lambda n: self.frame(numbers[n], stack),
            None if times is None else times[list(numbers)],
        )
