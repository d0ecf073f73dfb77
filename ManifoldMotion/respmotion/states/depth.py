"""How deep a breath each slice shows, from the direction of motion and never from brightness."""

from collections.abc import Sequence

import numpy as np

from respmotion.parallel import each
from respmotion.registration.flow import INHALE, BreathingFlow
from respmotion.states.features import binned_plane
from respmotion.values import SliceScan


def slice_depths(scan: SliceScan, images: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """For each position, its samples' shift towards inhale in about mm, and how well it shows that shift.

    `images` are the binned ones.
    """
    flows = [BreathingFlow(samples[:, None], binned_plane(p)) for p, samples in zip(scan.positions, images)]

    def measure(number: int) -> tuple[np.ndarray, float]:
        plane, members = scan.positions[number].plane, scan.stacks[scan.positions[number].stack].members
        before, after = max(number - 1, members[0]), min(number + 1, members[-1])
        if after == before or abs(plane.normal[2]) < 0.5:
            return flows[number].depths()
        # Breathing passes through an axial slice, so its neighbours give the slope.
        gap = (scan.positions[after].plane.origin - scan.positions[before].plane.origin) @ plane.normal
        return flows[number].depths((flows[after].mean - flows[before].mean) / gap * (plane.normal @ INHALE))

    depths, evidence = zip(*each(measure, range(len(images))))
    return list(depths), np.array(evidence) / (sum(evidence) or 1)
