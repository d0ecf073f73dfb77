"""What every tracker does with a slice before and after its own work."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from respmotion.errors import InputError
from respmotion.states.exhale import Polarity
from respmotion.values import DisplacementField, Grid, SliceScan, Volume
from respmotion.values.arrays import require_finite


class Tracker:
    """`exhale` holds one image of every position."""

    METHOD: ClassVar[str]

    def __init__(self, exhale: SliceScan) -> None:
        self.exhale = exhale
        self.polarity: Polarity | None = None  # how the calibration found exhale; not saved
        self.planes: Sequence[Grid] = [position.plane for position in exhale.positions]

    def update(self, image: Volume, time: float | None = None) -> float | None:
        """Takes the next slice, and its time in seconds on the calibration's clock. Gives the confidence."""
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

    def field(self, latency: float = 0) -> DisplacementField:
        """From the body as it is, `latency` seconds after the last slice, to exhale."""
        raise NotImplementedError

    def as_arrays(self) -> dict[str, Any]:
        raise NotImplementedError

    def points(self, at_exhale: ArrayLike, latency: float = 0) -> np.ndarray:
        """Where these points (point, 3) are now."""
        points = np.array(at_exhale, float, ndmin=2)
        require_inside(points, self.exhale.stacks[0].grid)
        return self.field(latency).sources(points)


def require_inside(points: np.ndarray, grid: Grid) -> None:
    if not (inside := grid.holds(points)).all():
        raise InputError(f"point {inside.argmin()} lies outside the slices; points are LPS millimetres")


def position_among(planes: Sequence[Grid], plane: Grid) -> int | None:
    apart = np.linalg.norm([known.origin - plane.origin for known in planes], axis=1)
    for p in np.flatnonzero(apart < 0.2).tolist():
        if planes[p].shape == plane.shape and np.allclose(planes[p].steps[1:], plane.steps[1:], atol=2e-3):
            return p
    return None
