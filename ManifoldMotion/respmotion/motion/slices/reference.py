"""The body in the reference state, as one stack's slices show it."""

import numpy as np

from respmotion.values import Grid, Volume, separable
from respmotion.values.stack import Stack

_MARGIN_MM = 12.0  # breathing brings tissue from beyond the slices into them
_TABLE_MM = 2.5
_LANCZOS_RADIUS = 3
_UNSEEN_WEIGHT = 0.3  # in pixels: a voxel that hardly any reach keeps its value


class Reference:
    """A volume V with the stack's own slice profile and contrast, which is read anywhere and then corrected.

    Reading is the fit's inner loop. So V and its gradient are kept in a finer table, and a point takes the
    nearest entry and one Taylor step, which costs a third of trilinear interpolation.
    """

    def __init__(self, stack: Stack, images: list[np.ndarray], spacing: tuple[float, float, float]) -> None:
        """`images` holds one for each of the stack's planes, already at `spacing` within them."""
        self._inner = inner = stack.grid.coarsened(spacing)
        self._margin = margin = np.ceil(_MARGIN_MM / inner.spacing).astype(int)
        along = separable.between(stack.grid, inner)[0]
        self._voxels = np.pad(np.tensordot(along, stack.voxels(images), 1), margin[:, None], "edge")
        finer = np.array([max(2, round(inner.spacing[0] / _TABLE_MM)), 2, 2])
        shape = tuple((np.array(self._voxels.shape) - 1) * finer + 1)
        self.grid = Grid(shape, inner.to_points(-margin), inner.steps / finer[:, None])
        axes = [(np.arange(n) / by, count) for n, by, count in zip(shape, finer, self._voxels.shape)]
        self._values = [_lanczos(places, count) for places, count in axes]
        self._slopes = [
            (_lanczos(places + 0.01, count) - _lanczos(places - 0.01, count)) / np.float32(0.02 * by)
            for (places, count), by in zip(axes, finer)
        ]
        self._spread = [separable.linear_weights(places, count) for places, count in axes]
        self._table = np.empty((*shape, 4), np.float32)
        self._sums = np.zeros((2, np.prod(shape)), np.float32)
        self._tabulate()

    @property
    def volume(self) -> Volume:
        box = tuple(slice(m, m + n) for m, n in zip(self._margin, self._inner.shape))
        return Volume(self._voxels[box].copy(), self._inner)

    def _tabulate(self) -> None:
        self._table[..., 0] = separable.apply(self._values, self._voxels)
        for axis in range(3):
            matrices = [*self._values[:axis], self._slopes[axis], *self._values[axis + 1 :]]
            self._table[..., axis + 1] = separable.apply(matrices, self._voxels)

    def read(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """V, its slopes along the axes of `grid` (3, ...), and the entries read, at `indices` (3, ...) of `grid`."""
        nearest = np.rint(indices)
        offsets = indices - nearest
        for along, size in zip(nearest, self.grid.shape):
            np.clip(along, 0, size - 1, out=along)
        _, rows, columns = self.grid.shape
        entries = (nearest[0] * rows + nearest[1]).astype(np.intp) * columns + nearest[2].astype(np.intp)
        # As one 16-byte number, an entry is fetched in one step.
        found = self._table.view(np.complex128).ravel().take(entries).view(np.float32)
        found = np.ascontiguousarray(np.moveaxis(found.reshape(*entries.shape, 4), -1, 0))
        return found[0] + np.einsum("c...,c...->...", found[1:], offsets), found[1:], entries

    def add(self, first: int, sums: np.ndarray) -> None:
        """Takes what `summed_by_entry` gave."""
        self._sums[:, first : first + sums.shape[1]] += sums

    def correct(self) -> None:
        """Back-projection: each voxel moves by the weighted mean of the residuals that were added around it."""
        residuals, weights = separable.adjoint(self._spread, self._sums.reshape(2, *self.grid.shape))
        self._voxels += residuals / (weights + _UNSEEN_WEIGHT)
        self._sums[:] = 0
        self._tabulate()


def summed_by_entry(
    entries: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[int, np.ndarray]:
    """The first entry that was read, and from it on the sums of weighted residuals and of weights: (2, entry)."""
    first = int(entries.min())
    entries = entries.ravel() - first
    sums = [np.bincount(entries, values.ravel()) for values in (residuals * weights, weights)]
    return first, np.array(sums, np.float32)


def _lanczos(places: np.ndarray, count: int) -> np.ndarray:
    """Interpolation as a matrix (place, sample); the ends continue."""
    taps = np.floor(places).astype(int)[:, None] + np.arange(1 - _LANCZOS_RADIUS, _LANCZOS_RADIUS + 1)
    offsets = taps - places[:, None]
    weights = np.sinc(offsets) * np.sinc(offsets / _LANCZOS_RADIUS)
    matrix = np.zeros((len(places), count), np.float32)
    rows = np.arange(len(places))[:, None]
    np.add.at(matrix, (rows, taps.clip(0, count - 1)), weights / weights.sum(1, keepdims=True))
    return matrix
