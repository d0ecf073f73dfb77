"""What every tracker does with a slice before and after its own work."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from respmotion.errors import InputError
from respmotion.states.exhale import Polarity
from respmotion.values import DisplacementField, Grid, SliceScan, Volume
from respmotion.values.arrays import require_finite
from respmotion.values.motion import MotionModel


class Located(NamedTuple):
    points: np.ndarray  # (point, 3), LPS mm
    bounds_mm: np.ndarray  # (point,): the true position is this close in 95% of frames; NaN if not measured


class Tracker:
    """`exhale` holds one image of every position."""

    METHOD: ClassVar[str]

    def __init__(self, exhale: SliceScan) -> None:
        self.exhale = exhale
        self.polarity: Polarity | None = None  # how the calibration found exhale; not saved
        self.planes: Sequence[Grid] = [position.plane for position in exhale.positions]

    def update(self, image: Volume, time: float | None = None) -> float | None:
        """Takes the next slice, and its time in seconds on the calibration's clock.

        Gives the confidence that follows from the bound of typical moving tissue; `locate` gives a target's own.
        """
        position = position_among(self.planes, image.grid)
        if position is None:
            where = ", ".join(f"{mm:.1f}" for mm in image.grid.centre)
            raise InputError(
                f"the {image.grid.orientation} slice at ({where}) is at no position of the calibration"
            )
        require_finite(image.voxels, "the slice")
        return self._update(position, image.voxels[0].astype(np.float32), time)

    def _update(self, position: int, image: np.ndarray, time: float | None) -> float | None:
        raise NotImplementedError

    def motion(self, latency: float = 0) -> MotionModel:
        """With one frame: from the body as it is, `latency` seconds after the last slice, to exhale."""
        raise NotImplementedError

    def as_arrays(self) -> dict[str, Any]:
        raise NotImplementedError

    def field(self, latency: float = 0) -> DisplacementField:
        """The field of `motion`."""
        return self.motion(latency).field(0)

    def locate(self, at_exhale: ArrayLike, latency: float = 0) -> Located:
        """Where these points (point, 3) are now, and within what distance."""
        points = np.array(at_exhale, float, ndmin=2)
        require_inside(points, self.exhale.stacks[0].grid)
        motion = self.motion(latency)
        now = motion.field(0).sources(points)
        return Located(now, motion.bounds(now)[0])

    def points(self, at_exhale: ArrayLike, latency: float = 0) -> np.ndarray:
        """Where these points (point, 3) are now."""
        return self.locate(at_exhale, latency).points


def require_inside(points: np.ndarray, grid: Grid) -> None:
    if not (inside := grid.holds(points)).all():
        raise InputError(f"point {inside.argmin()} lies outside the slices; points are LPS millimetres")


def position_among(planes: Sequence[Grid], plane: Grid) -> int | None:
    apart = np.linalg.norm([known.origin - plane.origin for known in planes], axis=1)
    for p in np.flatnonzero(apart < 0.2).tolist():
        if planes[p].shape == plane.shape and np.allclose(planes[p].steps[1:], plane.steps[1:], atol=2e-3):
            return p
    return None
