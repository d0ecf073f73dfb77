from dataclasses import dataclass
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

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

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
    def centre(self) -> np.ndarray:
        return self.to_points((np.array(self.shape) - 1) / 2)

    def to_points(self, indices: ArrayLike) -> np.ndarray:
        return self.origin + np.asarray(indices) @ self.steps

    def to_indices(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points) - self.origin) @ np.linalg.inv(self.steps)

    def points(self) -> np.ndarray:
        """Every voxel's centre: (*shape, 3)."""
        k, j, i = (np.outer(np.arange(n), step).astype(np.float32) for n, step in zip(self.shape, self.steps))
        return (k[:, None, None] + j[:, None] + self.origin.astype(np.float32)) + i

    def plane(self, k: int) -> "Grid":
        return Grid((1, *self.shape[1:]), self.origin + k * self.steps[0], self.steps)

    def matches(self, other: "Grid") -> bool:
        """The same voxels, to a hundredth of one."""
        if self.shape != other.shape:
            return False
        corners = np.vstack([np.zeros(3), np.diag(np.array(self.shape) - 1)])
        return bool(abs(other.to_indices(self.to_points(corners)) - corners).max() < 0.01)

    def as_json(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "origin": self.origin.tolist(), "steps": self.steps.tolist()}
