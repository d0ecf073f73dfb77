"""The images of a position as the points of a dataset."""

import math

import numpy as np

from respmotion.values import Grid, SlicePosition

_MOST_PIXELS = 2**13


def binning(position: SlicePosition) -> int:
    _, rows, columns = position.plane.shape
    return min(math.ceil(math.sqrt(rows * columns / _MOST_PIXELS)), rows, columns)


def binned_plane(position: SlicePosition) -> Grid:
    plane, factor = position.plane, binning(position)
    origin = plane.to_points((0, (factor - 1) / 2, (factor - 1) / 2))
    shape = (1, *(n // factor for n in plane.shape[1:]))
    return Grid(shape, origin, plane.steps * [[1], [factor], [factor]], plane.oriented)


def binned(position: SlicePosition) -> np.ndarray:
    """Means over blocks of pixels: breathing survives them, while noise and work shrink."""
    factor = binning(position)
    rows, columns = (n // factor * factor for n in position.plane.shape[1:])
    total = np.zeros((len(position), rows // factor, columns // factor), np.float32)
    for j, i in np.ndindex(factor, factor):
        total += position.images[:, j:rows:factor, i:columns:factor]
    return total / np.float32(factor**2)
