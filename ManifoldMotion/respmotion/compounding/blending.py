"""The views' images on one grid, weighted so that neither a sector's edge nor a shadow shows."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from respmotion.compounding.views import View
from respmotion.io.limits import require_size
from respmotion.parallel import each
from respmotion.registration.rigid import moved
from respmotion.values import Grid, Volume, separable
from respmotion.values.arrays import as_type
from respmotion.values.sampling import LinearSampler

_FEATHER_MM = 15.0
_AGREEMENT_MM = 3.0
_DARKER = 0.3  # a view that is this much darker than another counts a third


def covering(views: Sequence[View], matrices: Sequence[np.ndarray]) -> Grid:
    """The first view's grid, grown to hold every sector."""
    first, places = views[0].grid, []
    for view, matrix in zip(views, matrices):
        edge = view.sector.squeeze() & ~ndimage.binary_erosion(view.sector.squeeze())
        points = view.grid.to_points(np.argwhere(edge.reshape(view.grid.shape)))
        places.append(first.to_indices(moved(np.linalg.inv(matrix), points)) * (np.array(first.shape) > 1))
    low, high = np.vstack(places).min(0).round().astype(int), np.vstack(places).max(0).round().astype(int)
    require_size(tuple(high - low + 1), "the grid that covers all views")
    return Grid(tuple(high - low + 1), first.to_points(low), first.steps)


class Blender:
    """`matrices` lead from the first view to each, and `means` are of all their frames."""

    def __init__(
        self, views: Sequence[View], matrices: Sequence[np.ndarray], means: Sequence[np.ndarray]
    ) -> None:
        self.grid, self._dtype = covering(views, matrices), views[0].series[0].voxels.dtype
        self._places, self._inside = [], []
        feathers, brightness = [], []
        for places, inside, feather, local in each(
            lambda n: self._placed(views[n], matrices[n], means[n]), range(len(views))
        ):
            self._places.append(places)
            self._inside.append(inside)
            feathers.append(feather)
            brightness.append(local)
        gains = [1.0]
        level = self._spread(0, brightness[0])
        for n in range(1, len(views)):
            both = (level[self._inside[n]] > 0) & (brightness[n] > 0)
            gains.append(
                float(np.median(level[self._inside[n]][both] / brightness[n][both])) if both.any() else 1
            )
            level = np.maximum(level, self._spread(n, gains[n] * brightness[n]))
        self._weights = [
            feather
            * (np.exp(-(((1 - gain * local / (level[inside] + 1e-20)).clip(0, 1) / _DARKER) ** 2)) + 1e-3)
            for feather, gain, local, inside in zip(feathers, gains, brightness, self._inside)
        ]
        total = sum(self._spread(n, weights) for n, weights in enumerate(self._weights))
        for weights, gain, inside in zip(self._weights, gains, self._inside):
            weights *= gain / np.asarray(total)[inside]

    def _placed(self, view: View, matrix: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
        own, grid = view.grid, self.grid
        indices = Grid(grid.shape, moved(matrix, grid.origin), grid.steps @ matrix[:3, :3].T).indices_in(own)[
            own.axes
        ]
        padded = np.pad(view.sector.squeeze(), 1)
        within = ndimage.distance_transform_cdt(padded, "taxicab").astype(np.float32)
        depth = LinearSampler(within)(indices.reshape(len(indices), -1) + 1)
        inside = np.flatnonzero(depth >= 0.99)
        places = indices.reshape(len(indices), -1)[:, inside]
        feather = (
            np.sin(np.pi / 2 * (depth[inside] * own.spacing[own.axes].min() / _FEATHER_MM).clip(0, 1)) ** 2
        )
        local = separable.blurred(mean * view.sector, own, _AGREEMENT_MM) / (
            separable.blurred(view.sector, own, _AGREEMENT_MM) + 1e-6
        )
        return places, inside, feather.astype(np.float32), LinearSampler(local.squeeze())(places)

    def _spread(self, n: int, values: np.ndarray) -> np.ndarray:
        voxels = np.zeros(np.prod(self.grid.shape), np.float32)
        voxels[self._inside[n]] = values
        return voxels

    def __call__(self, images: Sequence[np.ndarray]) -> Volume:
        voxels = np.zeros(np.prod(self.grid.shape), np.float32)
        for image, places, inside, weights in zip(images, self._places, self._inside, self._weights):
            voxels[inside] += weights * LinearSampler(image.squeeze())(places)
        return Volume(as_type(voxels, self._dtype).reshape(self.grid.shape), self.grid)
