"""The slices' values on one scale, whatever their unit and however their brightness settles or drifts."""

import numpy as np

from respmotion.errors import InputError
from respmotion.parallel import each
from respmotion.values import SliceScan

_PIXELS_FOR_GAIN = 1500
_GAIN_LIMITS = (0.25, 4.0)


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
        self._gains = np.ones(len(scan), np.float32)
        if scan.modality != "CT":
            self._gains = scan.in_frame_order(each(lambda position: _gains(position.images), scan.positions))

    def images(self, frames: np.ndarray) -> np.ndarray:
        """Of frames at one position: (frame, row, column)."""
        images = self._scan.positions[self._scan.position_of[frames[0]]].images[self._scan.sample_of[frames]]
        return (images.astype(np.float32) / self._gains[frames, None, None] - self._low) / self.contrast

    def usual(self, frame: int) -> np.ndarray:
        """The mean image of the other frames at that frame's position."""
        frames = self._scan.positions[self._scan.position_of[frame]].frames
        return self.images(frames[frames != frame]).mean(0)

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Back in the scan's. Sharpening overshoots at edges, which must not give values below that of air."""
        return (values * self.contrast + self._low).clip(self._floor)


def _gains(images: np.ndarray) -> np.ndarray:
    """How much brighter each MR image (sample, row, column) of a position is than the usual one: (sample,).

    It is read from the bright pixels that breathing changes least.
    """
    pixels = images.reshape(len(images), -1)
    pixels = pixels[:, :: max(pixels.shape[1] // _PIXELS_FOR_GAIN, 1)].astype(np.float32)
    usual = np.median(pixels, axis=0)
    bright = usual > max(usual.mean(), 0)
    if not bright.any():
        return np.ones(len(images), np.float32)
    ratios = pixels[:, bright] / usual[bright]
    spread = (ratios - np.median(ratios, axis=1, keepdims=True)).std(0)
    return np.median(ratios[:, spread <= np.median(spread)], axis=1).clip(*_GAIN_LIMITS)
