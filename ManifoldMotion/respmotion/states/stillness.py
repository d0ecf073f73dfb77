"""What breathing leaves still, such as the spine and the back: it shows where the patient lies, and the gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from respmotion.states.features import binned_plane
from respmotion.states.measuring import thinned
from respmotion.values import Grid, SlicePosition, separable

_PIXEL_MM = 5.0
_BLUR_MM = 3.0  # keeps a shift of a few mm linear in the image's slope
_FRAMES_APART = 3  # at the least, between two slices that are to differ by breathing
_PAIRS, _FEWEST = 40, 8
_USUAL = 2.0  # times the median; a pair that spans a shift of 2 mm differs by far more
_PATTERNS = 4  # diaphragm and chest, and the curve of each
_LEAST_DEVIATION = 0.004  # of the image's range, so that a scan without noise has weights too


@dataclass(frozen=True)
class Stillness:
    """One position's slices, coarsely, and how breathing and noise make them vary.

    Both are learned from the differences between slices taken soon after each other. A lasting change
    spoils only the few pairs that span it, and those are left out.
    """

    grid: Grid
    images: np.ndarray  # (sample, row, column)
    frames: np.ndarray  # (sample,)
    deviation: np.ndarray  # (row, column)
    patterns: np.ndarray  # (pattern, pixel): orthonormal or zero, of breathing in the images over `deviation`

    @classmethod
    def of(cls, position: SlicePosition, binned: np.ndarray) -> "Stillness":
        plane = binned_plane(position)
        grid = plane.coarsened(min(_PIXEL_MM, (plane.spacing * plane.shape)[1:].min() / 3))
        images = separable.apply(separable.between(plane, grid, _BLUR_MM)[1:], binned)
        return cls.learned(grid, images, position.frames)

    def during(self, start: int, stop: int) -> "Stillness":
        return self._only(slice(*np.searchsorted(self.frames, [start, stop])))

    def without(self, frames: Sequence[int]) -> "Stillness":
        return self._only(~np.isin(self.frames, frames))

    def _only(self, samples: slice | np.ndarray) -> "Stillness":
        """Too few to learn from keep what all of them showed."""
        images, frames = self.images[samples], self.frames[samples]
        if _FEWEST <= len(frames) < len(self.frames):
            return self.learned(self.grid, images, frames)
        return replace(self, images=images, frames=frames)

    @classmethod
    def learned(cls, grid: Grid, images: np.ndarray, frames: np.ndarray) -> "Stillness":
        lag = min(math.ceil(_FRAMES_APART / np.median(np.diff(frames))), len(images) // 6 + 1)
        earlier = thinned(np.arange(len(images) - lag), _PAIRS)
        changes = images[earlier + lag] - images[earlier]
        squares = changes**2
        floor = np.float32((_LEAST_DEVIATION * np.ptp(images[len(images) // 2])) ** 2 + 1e-12)

        def variance(of_pixels: np.ndarray) -> np.ndarray:
            return separable.blurred(of_pixels[None], grid, _PIXEL_MM)[0] + floor

        sizes = (squares / variance(np.sort(squares, axis=0)[len(squares) // 2])).mean((1, 2))
        usual = sizes <= _USUAL * np.median(sizes)
        deviation = np.sqrt(variance(squares[usual].mean(0)))
        rows = (changes[usual] / deviation).reshape(usual.sum(), -1)
        main = np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, : min(_PATTERNS, len(rows) // 3)]
        patterns = main.T @ rows
        patterns /= np.linalg.norm(patterns, axis=1)[:, None] + 1e-20
        return cls(
            grid, images, frames, deviation, np.pad(patterns, ((0, _PATTERNS - len(patterns)), (0, 0)))
        )

    def apart_from_breathing(self, changes: np.ndarray) -> np.ndarray:
        """`changes` (change, row, column) in deviations, less what breathing could explain: (change, pixel)."""
        rows = (changes / self.deviation).reshape(len(changes), -1)
        return rows - rows @ self.patterns.T @ self.patterns


def stir(images: np.ndarray) -> float:
    """How much the picture varies beyond noise, which is all that a still one has."""
    return float(np.ptp(np.percentile(images.std(0), [50, 99])))
