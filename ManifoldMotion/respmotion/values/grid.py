from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from respmotion.errors import InputError
from respmotion.values.arrays import frozen


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie: voxel `index` is at `origin + index @ steps`."""

    shape: tuple[int, ...]
    origin: np.ndarray
    steps: np.ndarray  # row a: the LPS vector of one step along array axis a
    oriented: bool = True  # False if the file did not say how its axes lie in the patient

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "origin", frozen(self.origin, float))
        object.__setattr__(self, "steps", frozen(self.steps, float))
        if (
            len(self.shape) != 3
            or min(self.shape) < 1
            or (*self.origin.shape, *self.steps.shape) != (3, 3, 3)
        ):
            raise InputError(f"a grid needs three axes, not the shape {self.shape}")
        finite = np.isfinite(self.origin).all() and np.isfinite(self.steps).all()
        if not finite or abs(np.linalg.det(self.steps)) <= 1e-3 * self.spacing.prod():
            raise InputError("the image's position, spacing or orientation is not valid")

    @classmethod
    def axial(cls, shape: tuple[int, ...], spacing: ArrayLike = 1.0, origin: ArrayLike = (0, 0, 0)) -> "Grid":
        """Array axes along superior, posterior and left."""
        return cls(shape, np.asarray(origin), np.eye(3)[::-1] * np.reshape(spacing, (-1, 1)))

    @cached_property
    def spacing(self) -> np.ndarray:
        return frozen(np.linalg.norm(self.steps, axis=1))

    @property
    def directions(self) -> np.ndarray:
        return self.steps / self.spacing[:, None]

    @property
    def normal(self) -> np.ndarray:
        """Of the slices, by DICOM's rule: along a row, crossed with down a column."""
        normal = np.cross(self.steps[2], self.steps[1])
        return normal / np.linalg.norm(normal)

    @property
    def orientation(self) -> str:
        normal = abs(self.normal)
        return ("oblique " if normal.max() < 0.99 else "") + ("sagittal", "coronal", "axial")[normal.argmax()]

    @property
    def has_default_axes(self) -> bool:
        """Along x, y and z in turn: an axial scan's axes, but also what a writer puts when it knows none."""
        return bool(np.allclose(abs(self.directions), np.eye(3)[::-1], atol=1e-6))

    @property
    def centre(self) -> np.ndarray:
        return self.to_points((np.array(self.shape) - 1) / 2)

    def to_points(self, indices: ArrayLike) -> np.ndarray:
        return self.origin + np.asarray(indices) @ self.steps

    def to_indices(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points) - self.origin) @ np.linalg.inv(self.steps)

    def holds(self, points: ArrayLike) -> np.ndarray:
        middle = (np.array(self.shape) - 1) / 2
        return (abs(self.to_indices(points) - middle) <= middle + 0.5).all(-1)

    def points(self) -> np.ndarray:
        """Every voxel's centre: (*shape, 3)."""
        return np.moveaxis(self.coordinates(), 0, -1)

    def coordinates(self) -> np.ndarray:
        """Every voxel's centre: (3, *shape)."""
        k, j, i = (np.outer(step, np.arange(n)).astype(np.float32) for n, step in zip(self.shape, self.steps))
        k += self.origin[:, None].astype(np.float32)
        return (k[:, :, None, None] + j[:, None, :, None]) + i[:, None, None]

    @property
    def axes(self) -> list[int]:
        """Those with more than one voxel: three for a volume, two for a slice."""
        return [axis for axis in range(3) if self.shape[axis] > 1]

    def coarsened(self, spacing: ArrayLike) -> "Grid":
        """From the same first voxel to the same last, about `spacing` apart but never finer than now."""
        intervals = np.array(self.shape) - 1
        fewer = np.rint(intervals * self.spacing / np.asarray(spacing)).clip(1, None).clip(None, intervals)
        steps = self.steps * (intervals.clip(1) / fewer.clip(1))[:, None]
        return replace(self, shape=tuple(fewer + 1), steps=steps)

    def halved(self) -> "Grid":
        """With one more voxel between each two."""
        return replace(self, shape=tuple(2 * n - 1 for n in self.shape), steps=self.steps / 2)

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        spans = [range(n)[part] for n, part in zip(self.shape, box)]
        steps = self.steps * [[span.step] for span in spans]
        return Grid(
            tuple(map(len, spans)), self.to_points([span.start for span in spans]), steps, self.oriented
        )

    def indices_in(self, other: "Grid") -> np.ndarray:
        """Where this grid's voxels lie in `other`: (3, *shape)."""
        moved = Grid(self.shape, other.to_indices(self.origin), self.steps @ np.linalg.inv(other.steps))
        return moved.coordinates()

    def plane(self, k: int) -> "Grid":
        return Grid((1, *self.shape[1:]), self.origin + k * self.steps[0], self.steps, self.oriented)

    def matches(self, other: "Grid") -> bool:
        """The same voxels, to a hundredth of one."""
        if self.shape != other.shape:
            return False
        corners = np.vstack([np.zeros(3), np.diag(np.array(self.shape) - 1)])
        return bool(abs(other.to_indices(self.to_points(corners)) - corners).max() < 0.01)

    def summary(self) -> dict[str, Any]:
        return {"matrix": list(self.shape[::-1]), "spacing_mm": self.spacing[::-1].round(4).tolist()}
