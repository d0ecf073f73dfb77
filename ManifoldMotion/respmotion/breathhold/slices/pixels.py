"""The slices' values on one scale, whatever their unit."""

import numpy as np

from respmotion.errors import InputError
from respmotion.values import SliceScan


class Pixels:
    """0 is about the darkest tissue, and 1 about the brightest."""

    def __init__(self, scan: SliceScan) -> None:
        self._scan = scan
        middles = [position.images[len(position) // 2].ravel() for position in scan.positions]
        self._low, high = map(float, np.percentile(np.concatenate(middles), [1, 99]))
        self.contrast = high - self._low
        if not self.contrast > 0:
            raise InputError("the slices are blank")
        self._floor = float(min(position.images.min() for position in scan.positions))

    def images(self, frames: np.ndarray) -> np.ndarray:
        """Of frames at one position: (frame, row, column)."""
        images = self._scan.positions[self._scan.position_of[frames[0]]].images[self._scan.sample_of[frames]]
        return (images.astype(np.float32) - self._low) / self.contrast

    def usual(self, frame: int) -> np.ndarray:
        """The mean image of the other frames at that frame's position."""
        frames = self._scan.positions[self._scan.position_of[frame]].frames
        return self.images(frames[frames != frame]).mean(0)

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Back in the scan's. Sharpening overshoots at edges, which must not give values below that of air."""
        return (values * self.contrast + self._low).clip(self._floor)
