"""Linear interpolation in any number of dimensions, several times as fast as scipy's."""

import math
from itertools import product

import numpy as np

CHUNK = 2**16  # points at a time: fewer, and threads queue for the interpreter; more, and the cache overflows


class LinearSampler:
    """An array that can be read between its voxels. Beyond its edge, the edge continues.

    With `batched`, the first axis counts separate images, and so does the second axis of the indices.
    """

    def __init__(self, values: np.ndarray, batched: bool = False) -> None:
        values = values if batched else values[None]
        self.shape = values.shape[1:]
        padded = np.pad(values.astype(np.float32, copy=False), [(0, 0)] + [(0, 1)] * len(self.shape), "edge")
        self._strides = [int(np.prod(padded.shape[axis + 2 :])) for axis in range(len(self.shape))]
        self._starts = np.arange(len(padded))[:, None] * padded[0].size
        # Views that start at each corner of a cell, so that one index serves them all.
        flat, corners = padded.ravel(), np.ndindex((2,) * len(self.shape))
        self._corners = [flat[int(np.dot(corner, self._strides)) :] for corner in corners]

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        """At `indices` (axis, ...)."""
        return self._sample(indices, False)[0]

    def with_slopes(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their exact derivatives along each axis."""
        sampled = self._sample(indices, True)
        return sampled[0], sampled[1:]

    def _sample(self, indices: np.ndarray, slopes: bool) -> np.ndarray:
        points = indices.reshape(len(indices), len(self._starts), -1)
        out = np.empty((1 + slopes * len(points), *points.shape[1:]), np.float32)
        images, count = points.shape[1:]
        across, along = (
            max(CHUNK // max(count, 1), 1),
            max(math.ceil(count / max(round(count / CHUNK), 1)), 1),
        )
        for first, start in product(range(0, images, across), range(0, count, along)):
            part = np.s_[:, first : first + across, start : start + along]
            self._chunk(points[part], self._starts[part[1]], out[part])
        return out.reshape(len(out), *indices.shape[1:])

    def _chunk(self, points: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
        fractions, steps = [], []
        for along, size, stride in zip(points, self.shape, self._strides):
            fraction = along.astype(np.float32, copy=False).clip(0, size - 1)
            whole = np.floor(fraction)
            fraction -= whole
            fractions.append(fraction)
            steps.append(whole.astype(np.int32))
            steps[-1] *= stride
        cell = sum(steps[1:], steps[0]).astype(np.intp)
        cell += starts
        rows = [np.empty((len(self._corners), *cell.shape), np.float32)]
        for corner, row in zip(self._corners, rows[0]):
            corner.take(cell, out=row, mode="clip")  # the quickest mode
        for fraction in fractions:
            half = len(rows[0]) // 2
            for row in rows:
                row[half:] -= row[:half]
                row[:half] += row[half:] * fraction
            rows = [row[:half] for row in rows] + [rows[0][half:]] * (len(out) > 1)
        out[0] = rows[0][0]
        for slope, row, along in zip(out[1:], rows[1:], points):
            np.multiply(row[0], along >= 0, out=slope)
