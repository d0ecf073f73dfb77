"""Linear interpolation in any number of dimensions, several times as fast as scipy's."""

import numpy as np

CHUNK = 2**16  # points at a time: fewer, and threads queue for the interpreter; more, and the cache overflows


class LinearSampler:
    """An array that can be read between its voxels. Beyond its edge, the edge continues."""

    def __init__(self, values: np.ndarray) -> None:
        self.shape = values.shape
        padded = np.pad(values.astype(np.float32, copy=False), [(0, 1)] * values.ndim, "edge")
        self._strides = [int(np.prod(padded.shape[axis + 1 :])) for axis in range(values.ndim)]
        flat = padded.ravel()
        # Views that start at each corner of a cell, so that one index serves them all.
        self._corners = [
            flat[int(np.dot(corner, self._strides)) :] for corner in np.ndindex((2,) * values.ndim)
        ]

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        """At `indices` (axis, ...)."""
        return self._sample(indices, False)[0]

    def with_slopes(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their exact derivatives along each axis."""
        sampled = self._sample(indices, True)
        return sampled[0], sampled[1:]

    def _sample(self, indices: np.ndarray, slopes: bool) -> np.ndarray:
        points = indices.reshape(len(indices), -1)
        out = np.empty((1 + slopes * len(points), points.shape[1]), np.float32)
        for start in range(0, points.shape[1], CHUNK):
            self._chunk(points[:, start : start + CHUNK], out[:, start : start + CHUNK])
        return out.reshape(-1, *indices.shape[1:])

    def _chunk(self, points: np.ndarray, out: np.ndarray) -> None:
        fractions, cell = [], np.zeros(points.shape[1], np.intp)
        for along, size, stride in zip(points, self.shape, self._strides):
            fraction = along.astype(np.float32, copy=False).clip(0, size - 1)
            whole = np.floor(fraction)
            fraction -= whole
            fractions.append(fraction)
            cell += whole.astype(np.intp) * stride
        rows = [np.empty((len(self._corners), len(cell)), np.float32)]
        for corner, row in zip(self._corners, rows[0]):
            corner.take(cell, out=row, mode="wrap")
        for fraction in fractions:
            half = len(rows[0]) // 2
            for row in rows:
                row[half:] -= row[:half]
                row[:half] += row[half:] * fraction
            rows = [row[:half] for row in rows] + [rows[0][half:]] * (len(out) > 1)
        out[0] = rows[0][0]
        for slope, row, along in zip(out[1:], rows[1:], points):
            np.multiply(row[0], along >= 0, out=slope)
