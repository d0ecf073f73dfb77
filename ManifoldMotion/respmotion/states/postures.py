"""Where the patient lies during a scan, and how to undo a shift within the planes."""

from dataclasses import dataclass, field, replace

import numpy as np

from respmotion.values import Grid, SliceScan

EXCURSION_FRAMES, EXCURSION_S = 12, 6.0  # a cough or a sigh is over within these, and is no posture
_SLIGHT_MM = 2.5  # a position's own modes follow so small a shift better than whole pixels do


@dataclass(frozen=True)
class Postures:
    """The stretches of a scan between which the patient moved. Posture 0 is the one held longest.

    of_frame: (frame,); a patient who moves back is in the same posture again
    shifts: how far the patient lies from posture 0, (posture, 3) in LPS mm
    unseen: unit vectors in LPS, (direction, 3), along which a shift may be missed, or left out of `shifts`.
        That is the normal of a single slice, of slices too far apart, and of a position-by-position scan.
    unmeasured: the first frame after each shift through the slices that was too large to measure
    """

    of_frame: np.ndarray
    shifts: np.ndarray
    unseen: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    unmeasured: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def one(cls, frames: int) -> "Postures":
        return cls(np.zeros(frames, int), np.zeros((1, 3)))

    def __len__(self) -> int:
        return len(self.shifts)

    @property
    def moves(self) -> np.ndarray:
        """The first frame after each move."""
        return np.flatnonzero(np.diff(self.of_frame)) + 1

    @property
    def clear(self) -> np.ndarray:
        """(posture,): whether its shift is more than slight."""
        return np.linalg.norm(self.shifts, axis=1) >= _SLIGHT_MM

    def pixels(self, plane: Grid, posture: int) -> tuple[int, int]:
        """How far that posture's anatomy lies from posture 0's in this plane, in whole (rows, columns)."""
        if not self.clear[posture]:
            return 0, 0
        _, rows, columns = np.linalg.solve(plane.steps.T, self.shifts[posture])
        return round(rows), round(columns)

    def unseen_by(self, frames: np.ndarray, posture: int) -> np.ndarray:
        """The shift in LPS mm to that posture from the commonest of these frames'. Zero if any of them is in it."""
        own = self.of_frame[frames]
        return self.shifts[posture] - self.shifts[posture if posture in own else np.bincount(own).argmax()]

    def steadied(self, scan: SliceScan) -> SliceScan:
        """With each slice's `pixels` undone; the same scan if there are none."""
        positions = []
        for position in scan.positions:
            images, own = position.images, self.of_frame[position.frames]
            for posture in np.unique(own):
                if any(pixels := self.pixels(position.plane, posture)):
                    images = images.copy()
                    images[own == posture] = shifted(images[own == posture], pixels, undo=True)
            positions.append(position if images is position.images else replace(position, images=images))
        same = all(new is old for new, old in zip(positions, scan.positions))
        return scan if same else replace(scan, positions=tuple(positions))


def shifted(images: np.ndarray, pixels: tuple[int, int], undo: bool = False) -> np.ndarray:
    """`images` (..., row, column) with their anatomy moved by `pixels`, or back. The edge is continued."""
    for axis, count in zip((-2, -1), pixels):
        sources = np.arange(images.shape[axis]) + (count if undo else -count)
        images = images.take(sources, axis, mode="clip")
    return images
