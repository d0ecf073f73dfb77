from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.values.arrays import frozen
from respmotion.values.grid import Grid
from respmotion.values.patient import Patient
from respmotion.values.stack import Stack
from respmotion.values.volume import Volume


@dataclass(frozen=True, eq=False)
class Timing:
    """When each frame was acquired, and how that is known."""

    kind: str  # per-slice, per-sweep or none
    source: str  # the tag or table that gave the order
    times: np.ndarray | None = None  # seconds after the first frame that was acquired
    start: float | None = None  # of that frame, in seconds past midnight

    def __post_init__(self) -> None:
        if (self.kind == "none") != (self.times is None):
            raise InputError(f"timing '{self.kind}' does not fit the times given")
        if self.times is not None:
            object.__setattr__(self, "times", frozen(self.times, float))
            if not (np.diff(self.times) >= 0).all():
                raise InputError("frames must be in time order")

    @property
    def slice_times(self) -> np.ndarray | None:
        """Times, only where each slice has its own."""
        return self.times if self.kind == "per-slice" else None


@dataclass(frozen=True, eq=False)
class SlicePosition:
    """Every image of one plane, in time order."""

    plane: Grid
    images: np.ndarray  # (sample, row, column)
    frames: np.ndarray  # each sample's frame number in the scan
    stack: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "images", frozen(self.images))
        object.__setattr__(self, "frames", frozen(self.frames, int))
        if self.images.shape != (len(self.frames), *self.plane.shape[1:]) or not len(self.frames):
            raise InputError(f"images of shape {self.images.shape} do not fit their plane and frames")

    def __len__(self) -> int:
        return len(self.frames)


@dataclass(frozen=True, eq=False)
class SliceScan:
    """A slice-by-slice scan. Positions run stack by stack, each along its normal; stack 0 is the largest."""

    positions: tuple[SlicePosition, ...]
    timing: Timing
    modality: str = "MR"
    notes: tuple[str, ...] = ()
    patient: Patient = Patient()
    cut_from: tuple[int, int] | None = None  # if read in part: the first frame kept, and how many there were

    def __post_init__(self) -> None:
        frames = np.sort(np.concatenate([position.frames for position in self.positions]))
        times = self.timing.times
        if not np.array_equal(frames, np.arange(len(frames) if times is None else len(times))):
            raise InputError("each frame of a scan must belong to exactly one position")
        assert self.stacks

    def __len__(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def counts(self) -> np.ndarray:
        return frozen([len(position) for position in self.positions])

    @cached_property
    def stacks(self) -> tuple[Stack, ...]:
        numbers = np.array([position.stack for position in self.positions])
        members = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
        return tuple(Stack.of([self.positions[p].plane for p in group], group) for group in members)

    @cached_property
    def position_of(self) -> np.ndarray:
        """For each frame."""
        return self.in_frame_order([np.full(n, p) for p, n in enumerate(self.counts)])

    @cached_property
    def sample_of(self) -> np.ndarray:
        """For each frame, its number within its position."""
        return self.in_frame_order([np.arange(n) for n in self.counts])

    @cached_property
    def in_turn(self) -> bool:
        """Whether each position is finished before the next, and not visited once a sweep."""
        return len(self.positions) > 1 and bool(np.count_nonzero(np.diff(self.position_of)) < len(self) / 4)

    def in_frame_order(self, by_position: list[np.ndarray]) -> np.ndarray:
        order = np.argsort(np.concatenate([position.frames for position in self.positions]))
        return frozen(np.concatenate(by_position)[order])

    def slice_at(self, frame: int) -> Volume:
        position = self.positions[self.position_of[frame]]
        return Volume(position.images[self.sample_of[frame], None], position.plane)

    def first(self, count: int) -> "SliceScan":
        """As it stood after that many frames."""
        return self.between(0, count)

    def between(self, start: int, stop: int) -> "SliceScan":
        """Those frames, counted from 0. Times keep their origin, which traces and gates refer to."""
        kept = []
        for position in self.positions:
            own = slice(*np.searchsorted(position.frames, [start, stop]))
            if own.start < own.stop:
                kept.append(
                    replace(position, images=position.images[own], frames=position.frames[own] - start)
                )
        left = sorted({position.stack for position in kept})
        times = self.timing.times
        return replace(
            self,
            positions=tuple(replace(position, stack=left.index(position.stack)) for position in kept),
            timing=replace(self.timing, times=None if times is None else times[start:stop]),
        )

    def unsorted(self, frame: int) -> Volume:
        """The first stack as a viewer would show it: each position's image from the sweep of `frame`."""
        stack, sample = self.stacks[0], self.sample_of[frame]
        images = [self.positions[p].images[min(sample, self.counts[p] - 1)] for p in stack.members]
        return Volume(stack.voxels(images), stack.grid)

    def summary(self) -> dict[str, Any]:
        times = self.timing.times
        return {
            "images": len(self),
            "positions": len(self.positions),
            "samples": [int(self.counts.min()), int(self.counts.max())],
            "timing": self.timing.kind,
            "timing_source": self.timing.source,
            "duration_s": None if times is None else round(float(times[-1] - times[0]), 3),
            "modality": self.modality,
            "stacks": [stack.summary() for stack in self.stacks],
            "notes": [*self.notes, *(note for stack in self.stacks for note in stack.notes)],
        }
