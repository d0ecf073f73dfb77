"""The order in which a scan's slices were taken, read from the breathing if the files do not say."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from respmotion.values import SliceScan, Timing

_FEWEST_POSITIONS, _FEWEST_SWEEPS = 5, 8
_SMOOTH = 0.25  # of the variance is missed by the mean of the slices before and after; 1.5 in a wrong order
_SMOOTHER = 0.6  # than the other orders
_NOMINAL_BREATH_S = 4.0
_BRISK_S = 0.5


class Chronology(NamedTuple):
    order: np.ndarray  # the frames, earliest first
    times: np.ndarray  # of `order`, in seconds; if it was inferred, on a clock by which a breath takes 4 s

    @property
    def brisk(self) -> bool:
        """Whether slices follow so fast that each tells the next one's state. One a heartbeat does not."""
        return bool(np.median(np.diff(self.times)) < _BRISK_S)

    def by_frame(self, in_order: np.ndarray) -> np.ndarray:
        return in_order[np.argsort(self.order)]

    def timed(self, scan: SliceScan) -> SliceScan:
        """With its frames in this order, and these times."""
        turns = np.argsort(self.order)
        positions = tuple(replace(position, frames=turns[position.frames]) for position in scan.positions)
        return replace(scan, positions=positions, timing=Timing("per-slice", "inferred", self.times))


def chronology_of(scan: SliceScan, depth: np.ndarray, lenient: bool = False) -> Chronology | None:
    """Without slice times, the one of the scanners' usual orders in which `depth` (frame,) runs smoothly, if any.

    lenient: for a sweep that may keep step with breathing, whose positions at rest add little but noise
    """
    if (times := scan.timing.slice_times) is not None:
        return Chronology(np.arange(len(scan)), times)
    count = len(scan.positions)
    if (
        scan.in_turn
        or len(scan.stacks) > 1
        or count < _FEWEST_POSITIONS
        or scan.counts.min() < _FEWEST_SWEEPS
    ):
        return None
    stamps = scan.timing.times
    sweep_of = scan.sample_of if stamps is None else np.unique(stamps, return_inverse=True)[1]
    depth = (depth - depth.mean()) / (depth.std() or 1)

    def turns(sweep: np.ndarray) -> np.ndarray:
        return sweep_of * count + np.argsort(sweep)[scan.position_of]

    def roughness(sweep: np.ndarray) -> float:
        return float(np.mean((np.diff(depth[np.argsort(turns(sweep))], 2) / 2) ** 2))

    sweeps = _usual_sweeps(count)
    found = np.array(list(map(roughness, sweeps)))
    best = sweeps[found.argmin()]
    if found.min() > max(_SMOOTH, lenient * _SMOOTHER * np.median(found)):
        return None
    order = np.argsort(turns(best))
    radians = np.diff(depth[order]).std()  # of a breath, from one slice to the next
    return Chronology(order, turns(best)[order] * radians / (2 * np.pi) * _NOMINAL_BREATH_S)


def _usual_sweeps(count: int) -> list[np.ndarray]:
    """Straight through, or every second, third, ... position and then those between; from either end."""
    upwards = [
        np.concatenate([np.arange(first, count, stride) for first in np.roll(np.arange(stride), -begin)])
        for stride in range(1, round(count**0.5) + 3)
        for begin in range(stride)
    ]
    return [*upwards, *(count - 1 - sweep for sweep in upwards)]
