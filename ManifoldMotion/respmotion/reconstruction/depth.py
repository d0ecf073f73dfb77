"""How deep a breath each slice shows, from the direction of motion and never from brightness."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from respmotion.parallel import each
from respmotion.reconstruction.features import binning
from respmotion.values import SliceScan

INHALE = np.array([0.0, -0.3, -1.0])  # organs descend, and the front of the body rises
_SMOOTHING_MM = 7.0


def slice_depths(scan: SliceScan, images: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """For each position, its samples' shift towards inhale in about mm, and how well it shows that shift.

    `images` are the binned ones. This is one step of optical flow, over the pixels that change.
    """

    def smoothed(number: int, values: np.ndarray) -> np.ndarray:
        position = scan.positions[number]
        return gaussian_filter(
            values, _SMOOTHING_MM / position.plane.spacing[1:] / binning(position), mode="nearest"
        )

    means = [smoothed(p, samples.mean(0)) for p, samples in enumerate(images)]

    def measure(number: int) -> tuple[np.ndarray, float]:
        slope = _slope_towards_inhale(scan, number, means)
        changes = images[number] - images[number].mean(0)
        variance = smoothed(number, np.mean(changes**2, axis=0))
        weighted = (variance - np.median(variance)).clip(0) * slope
        evidence = float((weighted * slope).sum())
        probe = smoothed(number, weighted).astype(np.float32)
        return -np.tensordot(changes, probe, 2).astype(float) / (evidence or 1), evidence

    depths, evidence = zip(*each(measure, range(len(images))))
    return list(depths), np.array(evidence) / (sum(evidence) or 1)


def _slope_towards_inhale(scan: SliceScan, number: int, means: Sequence[np.ndarray]) -> np.ndarray:
    position = scan.positions[number]
    plane = position.plane
    slope = np.zeros(means[number].shape)
    for axis in (1, 2):
        if slope.shape[axis - 1] > 1:
            step = plane.spacing[axis] * binning(position)
            slope += np.gradient(means[number], step, axis=axis - 1) * (plane.directions[axis] @ INHALE)
    members = scan.stacks[position.stack].members
    before, after = max(number - 1, members[0]), min(number + 1, members[-1])
    if after > before and abs(plane.normal[2]) > 0.5:
        gap = (scan.positions[after].plane.origin - scan.positions[before].plane.origin) @ plane.normal
        slope += (means[after] - means[before]) / gap * (plane.normal @ INHALE)
    return slope


def from_exhale_to_inhale(depth: np.ndarray) -> np.ndarray:
    """Scaled so that 0 is a usual exhale and 1 a usual inhale."""
    low, high = np.percentile(depth, [5, 95])
    return (depth - low) / (high - low or 1)
