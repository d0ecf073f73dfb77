"""Whether a mask's surface lies on an image's edges, which shows the breathing state that it was drawn in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from respmotion.values import Grid, Volume, separable

_MOST_POINTS = 4000
_FEWEST_POINTS = 20
_STEP_MM = 3.0  # a contour drawn by hand is about this far off


@dataclass(frozen=True)
class Outline:
    points: np.ndarray  # (point, 3), on the surface
    normals: np.ndarray  # (point, 3)

    @classmethod
    def of(cls, mask: Volume) -> "Outline":
        """Where the mask meets the edge of its own grid it was cut, and has no surface."""
        inside, grid = mask.voxels != 0, mask.grid
        found = np.argwhere(inside)
        box = tuple(map(slice, (found.min(0) - 4).clip(0), found.max(0) + 5))
        inside, grid = inside[box], grid.cropped(box)
        smooth = separable.blurred(inside, grid, np.maximum(grid.spacing, 2))
        # The surface passes halfway between a voxel inside and its neighbour outside.
        faces = np.vstack([np.argwhere(np.diff(inside, axis=a)) + np.eye(3)[a] / 2 for a in range(3)])
        faces = faces[:: len(faces) // _MOST_POINTS + 1]
        slopes = np.zeros(faces.shape)
        for axis in grid.axes:
            slopes[:, axis] = ndimage.map_coordinates(np.gradient(smooth, axis=axis), faces.T, order=1)
        normals = slopes @ np.linalg.inv(grid.steps).T
        return cls(
            grid.to_points(faces), normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        )

    def on_edges(self, image: Volume, direction: np.ndarray) -> float:
        """The share of the surface across which the image changes more than just inside and just outside it.

        That is a third by chance, and near one for a visible target. Parts count as far as they face along
        `direction`, the unit vector of the motion: the sides of an organ fit in every state.
        """
        grid = image.grid
        shown = grid.holds(self.points)
        if shown.sum() < _FEWEST_POINTS:
            return 0.0
        step = max(_STEP_MM, 0.75 * grid.spacing[grid.axes].min())
        points, normals = self.points[shown], self.normals[shown]
        values = _sampled(
            image.voxels, grid, points + step * np.array([-3, -1, 1, 3])[:, None, None] * normals
        )
        within, across, beyond = abs(np.diff(values, axis=0))
        return float(np.average(across > np.maximum(within, beyond), 0, (normals @ direction) ** 2 + 1e-6))


def _sampled(voxels: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    indices = np.moveaxis(grid.to_indices(points), -1, 0)
    return ndimage.map_coordinates(voxels, indices, np.float32, order=1, mode="nearest")
