"""Breathing depth without registration: one step of optical flow, in the one direction that breathing has."""

import numpy as np

from respmotion.values import Grid
from respmotion.values.separable import blurred

INHALE = np.array([0.0, -0.3, -1.0])  # organs descend, and the front of the body rises
_SMOOTHING_MM = 7.0


class BreathingFlow:
    def __init__(self, images: np.ndarray, grid: Grid) -> None:
        """`images` is (sample, k, j, i)."""
        self.images, self.grid = images, grid
        self.mean = blurred(images.mean(0), grid, _SMOOTHING_MM)

    def depths(self, slope_across: np.ndarray | float = 0) -> tuple[np.ndarray, float]:
        """Each image's shift towards inhale in about mm, over the pixels that change; and the evidence for it."""
        grid, changes = self.grid, self.images - self.images.mean(0)
        slope = np.zeros(grid.shape) + slope_across
        for axis in grid.axes:
            slope += np.gradient(self.mean, grid.spacing[axis], axis=axis) * (grid.directions[axis] @ INHALE)
        variance = blurred(np.mean(changes**2, axis=0), grid, _SMOOTHING_MM)
        weighted = (variance - np.median(variance)).clip(0) * slope
        evidence = float((weighted * slope).sum())
        probe = blurred(weighted / (evidence or 1), grid, _SMOOTHING_MM)
        return -np.tensordot(changes, probe, 3).astype(float), evidence


def from_exhale_to_inhale(depth: np.ndarray, usual: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Scaled so that 0 is a usual exhale and 1 a usual inhale."""
    low, high = np.percentile(depth[usual], [5, 95])
    return (depth - low) / (high - low or 1)
