"""From a slice-by-slice scan to the breathing state of each of its frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.parallel import each
from respmotion.states.alignment import Alignment, align
from respmotion.states.depth import SliceDepths, slice_depths
from respmotion.states.measuring import Measured, measure
from respmotion.states.postures import Postures
from respmotion.states.screening import screen
from respmotion.values import SliceScan


@dataclass(frozen=True)
class SliceStates:
    scan: SliceScan  # as acquired, but for an even brightness
    steadied: SliceScan  # with the patient's shifts within each plane undone too, by whole pixels
    postures: Postures
    first: SliceDepths  # of `steadied`, like all that follows
    measured: Sequence[Measured]
    alignment: Alignment

    @property
    def sound(self) -> np.ndarray:
        """(frame,): False for a corrupt slice."""
        return self.scan.in_frame_order([own.sound for own in self.measured])


def find_states(
    scan: SliceScan, navigator: np.ndarray | None = None, inhale_frame: int | None = None
) -> SliceStates:
    """`navigator` is a breathing trace at each frame; it counts as far as the images bear it out."""
    first = slice_depths(scan)
    screen(scan, first)
    measured = each(measure, scan.positions, "Measuring motion")
    # The trace's slope lets each dimension lead or lag it.
    timed = scan.timing.slice_times is not None
    trace = None if navigator is None else np.column_stack([navigator, np.gradient(navigator) * timed])
    alignment = align(scan, measured, first, trace, inhale_frame)
    return SliceStates(scan, scan, Postures.one(len(scan)), first, measured, alignment)
