"""Breathing depth without registration: one step of optical flow, in the one direction that breathing has."""

from collections.abc import Sequence

import numpy as np

from respmotion.registration.body import under_the_skin
from respmotion.values import Grid, Volume
from respmotion.values.separable import blurred

FEET = np.array([0.0, 0.0, -1.0])
_SKIN_WEIGHT = 0.01
_SMOOTHING_MM = 7.0


class BreathingFlow:
    """The shift d of each image I along a direction e, from I - mean = -d (e . grad mean), by least squares.

    Pixels count by how much more they change than the usual one does. Skin counts for next to nothing:
    it is the brightest edge, and it rises or sinks according to how the patient lies.
    """

    def __init__(self, images: np.ndarray, grid: Grid) -> None:
        """`images` is (sample, k, j, i)."""
        self.grid = grid
        self.mean = blurred(images.mean(0), grid, _SMOOTHING_MM)
        self._changes = images - images.mean(0)
        variance = blurred(np.mean(self._changes**2, axis=0), grid, _SMOOTHING_MM)
        self._weights = (variance - np.median(variance)).clip(0)
        self._weights *= np.where(under_the_skin(Volume(self.mean, grid)), 1, _SKIN_WEIGHT)
        self._gradient = np.zeros((3, *grid.shape))  # in LPS
        self._slope_directions: list[np.ndarray] = []
        for axis in grid.axes:
            self.add_slope(np.gradient(self.mean, grid.spacing[axis], axis=axis), grid.directions[axis])

    def add_slope(self, slope: np.ndarray, direction: np.ndarray) -> None:
        """A single slice has no slope across its plane, unless its neighbours give one."""
        self._gradient += np.multiply.outer(direction, slope)
        self._slope_directions.append(direction)

    def shows(self, direction: np.ndarray) -> bool:
        return any(abs(known @ direction) > 0.5 for known in self._slope_directions)

    def depths(self, direction: np.ndarray = FEET) -> tuple[np.ndarray, float]:
        """Each image's shift along `direction` in about mm, and the evidence for it."""
        slope = np.tensordot(direction, self._gradient, 1)
        evidence = float((self._weights * slope**2).sum())
        probe = blurred(self._weights * slope / (evidence or 1), self.grid, _SMOOTHING_MM)
        return -np.tensordot(self._changes, probe, 3).astype(float), evidence


def breathing_direction(flows: Sequence[BreathingFlow]) -> np.ndarray:
    """The LPS direction in which to look for breathing. Which way along it is inhale is left open.

    That is head-foot. Images that do not show it, or do not say where it is, give that of their largest motion.
    """
    if flows[0].grid.oriented and any(flow.shows(FEET) for flow in flows):
        return FEET
    moments = np.zeros((3, 3))
    for flow in flows:
        shifts = np.array([depths * np.sqrt(evidence) for depths, evidence in map(flow.depths, np.eye(3))])
        moments += shifts @ shifts.T
    return np.linalg.eigh(moments)[1][:, -1]


def from_exhale_to_inhale(depth: np.ndarray, usual: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Scaled so that 0 is a usual exhale and 1 a usual inhale."""
    low, high = np.percentile(depth[usual], [5, 95])
    return (depth - low) / (high - low or 1)
