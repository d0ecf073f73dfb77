"""How deep a breath each slice shows, from the direction of motion and never from brightness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.parallel import each
from respmotion.registration.flow import BreathingFlow, breathing_direction
from respmotion.states.continuity import in_step
from respmotion.states.exhale import Polarity, find_polarity, outer_fifths
from respmotion.states.features import binned, binned_plane
from respmotion.values import SliceScan, Volume
from respmotion.values.stack import Stack


@dataclass(frozen=True)
class SliceDepths:
    """A first look at a scan. Whether depths rise or fall on breathing in is for `scan_polarity` to say."""

    images: Sequence[np.ndarray]  # of each position, binned: (sample, row, column)
    depths: Sequence[np.ndarray]  # of each position's samples, in about mm
    evidence: np.ndarray  # how well each position shows them; sums to one
    direction: np.ndarray  # in LPS, along which they were measured


def slice_depths(scan: SliceScan, images: Sequence[np.ndarray] | None = None) -> SliceDepths:
    """`images` are the scan's binned ones, if those are at hand."""
    images = images or each(binned, scan.positions)
    flows = each(
        lambda p: BreathingFlow(images[p][:, None], binned_plane(scan.positions[p])), range(len(images))
    )
    for number, position in enumerate(scan.positions):
        plane, members = position.plane, scan.stacks[position.stack].members
        before, after = max(number - 1, members[0]), min(number + 1, members[-1])
        if after > before and abs(plane.normal[2]) >= 0.5:
            # Breathing passes through an axial slice, so its neighbours give the slope.
            gap = (scan.positions[after].plane.origin - scan.positions[before].plane.origin) @ plane.normal
            flows[number].add_slope((flows[after].mean - flows[before].mean) / gap, plane.normal)
    direction = breathing_direction(flows)
    depths, evidence = zip(*each(lambda flow: flow.depths(direction), flows))
    shares = np.array(evidence) / (sum(evidence) or 1)
    return SliceDepths(images, in_step(scan, images, depths, shares), shares, direction)


def scan_polarity(
    scan: SliceScan, images: Sequence[np.ndarray], signal: np.ndarray, inhale_frame: int | None
) -> Polarity:
    """The first stack that can tell decides. `images` are the binned ones, and `signal` is (frame,)."""
    guesses = []
    for stack in scan.stacks:
        found = find_polarity(signal, *_ends_of(scan, stack, images, signal), inhale_frame)
        if found.cue:
            return found
        guesses.append(found)
    return guesses[0]


def _ends_of(
    scan: SliceScan, stack: Stack, images: Sequence[np.ndarray], signal: np.ndarray
) -> tuple[Volume, Volume]:
    """The stack at the low and at the high end of `signal`: from each position's own samples."""
    ends = [
        [images[p][end].mean(0) for end in outer_fifths(signal[scan.positions[p].frames])]
        for p in stack.members
    ]
    small = Stack.of([binned_plane(scan.positions[p]) for p in stack.members], stack.members)
    low, high = (Volume(small.voxels(end), small.grid) for end in zip(*ends))
    return low, high
