"""Resampling, block by block so that memory stays small.

Sharp interpolation doubles the density of each block with a windowed sinc, which BLAS does quickly, and then
interpolates to second order. It keeps fine detail better than a cubic spline, at a fraction of the cost.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from respmotion.parallel import stop_if_abandoned
from respmotion.values import DisplacementField, Grid, Volume, separable
from respmotion.values.sampling import LinearSampler

_BLOCK_VOXELS = 2**17


def blocks(grid: Grid) -> Iterator[tuple[slice, ...]]:
    side = _BLOCK_VOXELS ** (1 / max(len(grid.axes), 1))
    edges = [np.linspace(0, n, max(round(n / side), 1) + 1).astype(int).tolist() for n in grid.shape]
    return product(*(list(map(slice, along, along[1:])) for along in edges))


def warp(
    moving: Volume, field: DisplacementField | None, grid: Grid, sharp: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """`moving` as seen through the field on `grid`, and where that lies inside its field of view."""
    voxels, seen = np.empty(grid.shape, np.float32), np.empty(grid.shape, bool)
    to_index = np.linalg.inv(moving.grid.steps).T.astype(np.float32)
    last = np.reshape(moving.grid.shape, (3, 1, 1, 1)).astype(np.float32) - 1
    for box in blocks(grid):
        stop_if_abandoned()
        part = grid.cropped(box)
        indices = part.indices_in(moving.grid)
        if field is not None:
            indices += np.tensordot(to_index, field.on(part).vectors, 1)
        seen[box] = (abs(indices - last / 2) <= last / 2 + 0.5).all(0)
        voxels[box] = _interpolated(
            moving.voxels, indices.clip(0, last)[moving.grid.axes], moving.grid.axes, sharp
        )
    return voxels, seen


def resampled(volume: Volume, grid: Grid, outside: float | None = None, sharp: bool = False) -> Volume:
    """Beyond the volume's edge, `outside`, or else the edge continued."""
    if volume.grid.matches(grid):
        return Volume(volume.voxels, grid)
    voxels, seen = warp(volume, None, grid, sharp)
    return Volume(voxels if outside is None else np.where(seen, voxels, np.float32(outside)), grid)


def _interpolated(voxels: np.ndarray, indices: np.ndarray, axes: list[int], sharp: bool) -> np.ndarray:
    voxels = voxels.reshape([voxels.shape[axis] for axis in axes])
    box, doublers = [], []
    for along, size in zip(indices, voxels.shape):
        first, last = int(along.min()), min(int(along.max()) + 1, size - 1)
        margin = (separable.SINC_RADIUS + 1) * sharp
        box.append(slice(max(first - margin, 0), last + margin + 1))
        along -= first
        if sharp:
            along *= 2
            along += 1
            doublers.append(separable.doubling(size)[2 * first : 2 * last + 3, box[-1]])
    if not sharp:
        return LinearSampler(voxels[tuple(box)])(indices)
    dense = separable.apply(doublers, voxels[tuple(box)])
    return LinearSampler(dense)(indices) - _sag(dense, indices)


def _sag(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """What a straight line between samples misses of their curvature. Left in, it dims a small lesion by 3%."""
    strides = [int(np.prod(values.shape[axis + 1 :])) for axis in range(values.ndim)]
    nearest = np.rint(indices)
    centre = np.sum([along.astype(np.intp) * stride for along, stride in zip(nearest, strides)], axis=0)
    twice, total = 2 * values.take(centre), np.zeros(centre.shape, np.float32)
    for offset, stride in zip(abs(indices - nearest), strides):
        total += offset * (1 - offset) * (values.take(centre + stride) + values.take(centre - stride) - twice)
    return total / 2
