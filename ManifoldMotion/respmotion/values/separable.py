"""Smoothing, resampling and splines as one small dense matrix an axis, so that BLAS does the work."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from respmotion.values.arrays import frozen
from respmotion.values.grid import Grid

SINC_RADIUS = 4


def apply(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Each (new, old) matrix along one of the last axes of `values`."""
    first = values.ndim - len(matrices)
    values = values.astype(np.float32, copy=False)
    shrinking = math.prod([len(m) / m.shape[1] for m in matrices]) < 1
    # The first axis is the cheapest to work along, so it is done while the array is largest.
    for axis, matrix in list(enumerate(matrices, first))[:: 1 if shrinking else -1]:
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        if after:
            values = matrix @ values.reshape(-1, values.shape[axis], math.prod(after))
        else:
            values = values.reshape(-1, values.shape[axis]) @ matrix.T
        values = values.reshape(*before, len(matrix), *after)
    return values


def adjoint(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    return apply([matrix.T for matrix in matrices], values)


def linear_weights(places: np.ndarray, count: int) -> np.ndarray:
    """Linear B-splines on `count` knots, at those places; the ends continue."""
    return (1 - abs(places.clip(0, count - 1)[:, None] - np.arange(count))).clip(0).astype(np.float32)


def gaussian_weights(places: np.ndarray, count: int, sigma: float) -> np.ndarray:
    """Rows that sum to one. As sigma falls to zero they become linear interpolation."""
    offsets = np.arange(count)[:, None] - np.arange(count)
    blur = np.exp(-0.5 * (offsets / max(sigma, 1e-3)) ** 2) * (abs(offsets) <= 4 * sigma)
    return (linear_weights(places, count) @ (blur / blur.sum(1, keepdims=True))).astype(np.float32)


def between(source: Grid, target: Grid, blur_mm: ArrayLike = 0) -> list[np.ndarray]:
    """Matrices from `source` to `target`, whose axes must be parallel."""
    starts, scales = source.to_indices(target.origin), target.spacing / source.spacing
    sigmas = np.asarray(blur_mm) / source.spacing
    return [_along(*axis) for axis in zip(starts.round(9), scales, target.shape, source.shape, sigmas)]


@lru_cache(maxsize=256)
def _along(start: float, scale: float, new: int, old: int, sigma: float) -> np.ndarray:
    return frozen(gaussian_weights(start + scale * np.arange(new), old, sigma))


def blurred(values: np.ndarray, grid: Grid, sigma_mm: ArrayLike) -> np.ndarray:
    return apply(between(grid, grid, sigma_mm), values)


@lru_cache(maxsize=16)
def doubling(count: int) -> np.ndarray:
    """From `count` samples to every half step from -0.5 to count - 0.5, by Lanczos's window; the ends continue."""
    taps = np.arange(-SINC_RADIUS, SINC_RADIUS + 1)
    rows = np.arange(-1, 2 * count)[:, None]
    offsets = taps - rows % 2 / 2
    weights = np.sinc(offsets) * np.sinc(offsets / SINC_RADIUS) * (abs(offsets) < SINC_RADIUS)
    matrix = np.zeros((len(rows), count), np.float32)
    np.add.at(
        matrix, (rows + 1, (rows // 2 + taps).clip(0, count - 1)), weights / weights.sum(1, keepdims=True)
    )
    return matrix
