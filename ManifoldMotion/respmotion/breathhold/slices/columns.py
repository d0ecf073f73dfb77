"""All the slices of one stack, reduced to normal equations whose size does not depend on their number."""

from itertools import product

import numpy as np
from scipy import sparse

from respmotion.breathhold.slices.placing import Placed
from respmotion.values import Grid, separable

_SCATTER_MM = 4.0  # the window, in the slices' plane, over which their scatter is pooled


class Columns:
    """A slice shows B = P V, the volume V averaged over the slice's thickness. Along each column of a lattice,
    B is linear between voxels, and a pixel y at the depth k + f asks for

        w (y - (1 - f) B_k - f B_k+1)^2

    to be small. Summed over all pixels, that is B'NB - 2 b'B plus a constant, with N tridiagonal in each column.
    """

    def __init__(self, lattice: Grid, thickness: float, grid: Grid) -> None:
        """lattice: with its first axis along the slices' normal. grid: of V."""
        self.lattice, self._shape = lattice, grid.shape
        self.profile = slice_profile(lattice.shape[0], thickness / lattice.spacing[0])
        self.thickness = thickness
        self._onto = None if lattice.matches(grid) else _interpolation(grid, lattice)
        self._inside = True if self._onto is None else grid.holds(lattice.points())
        # For two halves of the slices, and each cell (k, k + 1): the sums of w, wf, wf^2, wy, wfy and wy^2.
        self.sums = np.zeros((2, 6, *lattice.shape), np.float32)

    def summed(self, slices: Placed) -> tuple[slice, np.ndarray]:
        """The range of depths that these slices reach, and their six sums there."""
        cells, fractions, weights = self._cells(slices)
        first, last = int(cells.min()), int(cells.max())
        area = cells[0].size
        index = ((cells - first) * area + np.arange(area).reshape(cells.shape[1:])).ravel()
        further, shown = weights * fractions, weights * slices.values
        terms = (weights, further, further * fractions, shown, shown * fractions, shown * slices.values)
        sums = [np.bincount(index, term.ravel(), (last + 1 - first) * area) for term in terms]
        return slice(first, last + 1), np.array(sums, np.float32).reshape(6, -1, *cells.shape[1:])

    def _cells(self, slices: Placed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        last = self.lattice.shape[0] - 1
        # Nearer to the ends, a slice also shows tissue that the lattice lacks.
        margin = min(self.thickness / self.lattice.spacing[0] / 2 - 0.5, last / 2 - 0.5)
        weights = slices.weights * (abs(slices.depths - last / 2) <= last / 2 - max(margin, 0))
        cells = np.floor(slices.depths).clip(0, last - 1)
        return cells.astype(np.intp), slices.depths - cells, weights

    def equations(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """N's diagonal, N's entries between k and k + 1, and b, from six `sums`."""
        w, wf, wff, wy, wfy = sums[:5] if self._onto is None else sums[:5] * self._inside
        diagonal, vector = w - 2 * wf + wff, wy - wfy
        diagonal[1:] += wff[:-1]
        vector[1:] += wfy[:-1]
        return diagonal, (wf - wff)[:-1], vector

    def within_slice(self, values: np.ndarray) -> np.ndarray:
        """Summed along each column over a slice's thickness."""
        return np.tensordot(self.profile * float(self.thickness / self.lattice.spacing[0]), values, 1)

    def scatter(self, voxels: np.ndarray) -> np.ndarray:
        """The mean squared difference between the pixels and the volume, around each voxel of the lattice."""
        shown, (w, wf, wff, wy, wfy, wyy) = self.shown(voxels), self.sums.sum(0)
        slope = np.diff(shown, axis=0, append=shown[-1:])
        squares = wyy + shown * (w * shown - 2 * wy) + slope * (wff * slope + 2 * (wf * shown - wfy))
        window = [self.thickness / 2, *(_SCATTER_MM,) * 2]
        squares, w = (
            separable.blurred(values * self._inside, self.lattice, window) for values in (squares, w)
        )
        return squares.clip(0) / (w + 1e-6)

    def shown(self, voxels: np.ndarray) -> np.ndarray:
        """B = P V."""
        on_lattice = voxels if self._onto is None else self._onto @ voxels.ravel()
        return (self.profile @ on_lattice.reshape(len(self.profile), -1)).reshape(self.lattice.shape)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The adjoint of `shown`."""
        on_lattice = (self.profile.T @ values.reshape(len(values), -1)).ravel()
        return (on_lattice if self._onto is None else self._onto.T @ on_lattice).reshape(self._shape)

    def predicted(self, shown: np.ndarray, slices: Placed) -> tuple[np.ndarray, np.ndarray]:
        """What B says of these slices' pixels, and which of them it can speak for."""
        cells, fractions, weights = self._cells(slices)
        near, far = (np.take_along_axis(shown, cells + step, 0) for step in (0, 1))
        inside = np.take_along_axis(np.broadcast_to(self._inside, shown.shape), cells, 0)
        return near + fractions * (far - near), (weights > 0) & inside


def tridiagonal(diagonal: np.ndarray, beside: np.ndarray, values: np.ndarray) -> np.ndarray:
    """N times `values`."""
    result = diagonal * values
    result[1:] += beside * values[:-1]
    result[:-1] += beside * values[1:]
    return result


def slice_profile(count: int, thickness: float) -> np.ndarray:
    """P along one column, (count, count): the mean over `thickness` voxels of what is linear between them."""
    steps = 16
    offsets = thickness * ((np.arange(steps) + 0.5) / steps - 0.5)
    return np.mean([separable.linear_weights(np.arange(count) + offset, count) for offset in offsets], axis=0)


def _interpolation(grid: Grid, lattice: Grid) -> sparse.csr_array:
    """Trilinear, from `grid` to `lattice`. Where their voxels coincide, each row has a single entry."""
    last, planes = np.array(grid.shape)[:, None] - 1, []
    for k in range(lattice.shape[0]):
        places = lattice.plane(k).indices_in(grid).reshape(3, -1).round(3).clip(0, last)
        cells = np.floor(places).astype(np.int32)
        fractions = (places - cells).astype(np.float32)
        corners = np.array(list(product((0, 1), repeat=3)))[:, :, None]
        weights = np.where(corners, fractions, 1 - fractions).prod(1).T
        columns = np.ravel_multi_index(tuple((cells + corners).swapaxes(0, 1)), grid.shape, "clip").T
        used = weights > 0
        starts = np.concatenate([[0], np.cumsum(used.sum(1))]).astype(np.int32)
        entries = (weights[used], columns[used].astype(np.int32), starts)
        planes.append(sparse.csr_array(entries, (len(weights), int(np.prod(grid.shape)))))
    return sparse.vstack(planes, "csr")
