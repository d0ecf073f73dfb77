"""The volume that explains the slices best, without more edges than they call for."""

from collections.abc import Sequence

import numpy as np

from respmotion.breathhold.slices.columns import Columns, tridiagonal
from respmotion.convergence import note_convergence
from respmotion.progress import track
from respmotion.values import Grid, separable

# Values are shares of the scan's contrast. These were chosen on the phantom and on two real chests set in motion,
# where half or twice any of them changes the error by a few tenths of a decibel.
_SHARED_ERROR = 0.02  # that wrong motion leaves in the mean of any number of slices
_SHARED_SCATTER = 0.5  # and the share that stays of any scatter above the usual, as at the heart
_SMOOTHNESS = 1.0
_EDGE_SLOPE = 0.02  # a mm: steeper slopes are edges, which cost their height and not its square
_USUAL_PERCENTILE = 75  # of the scatter: above that of air, which in MR is quieter than tissue
_NEARBY_MM = 4.0
_STEPS = 7
_UNSETTLED = 0.01  # the most RMS change that the last step may make
_SEEN = 1e-3  # pixels' weight that a voxel must get to count as seen


class Solver:
    """Minimises, over the volume V with voxels of h mm,

        E(V) = sum_stacks (B'NB / 2 - b'B) + lambda h sum_voxels sqrt(|grad V|^2 + delta^2),   B = P V

    by iteratively reweighted least squares, with a few steps of conjugate gradients in each round. N and b are
    those of `Columns`, over the variance of their pixels. lambda is `_SMOOTHNESS`, and delta `_EDGE_SLOPE`.
    """

    def __init__(self, stacks: Sequence[Columns], grid: Grid) -> None:
        self._stacks, self._grid = stacks, grid
        self._weigh([np.zeros(stack.lattice.shape, np.float32) for stack in stacks])
        self.voxels, self._rounds = self._first_guess(), 0

    def improve(self, rounds: int, last: bool = False) -> None:
        """By the stacks' sums as they are now. The `last` call says whether the volume has settled."""
        for _ in track(range(rounds), "Sharpening"):
            # The first guess is blurred, so its misses would pass every edge off as scatter.
            if self._rounds:
                self._weigh([stack.scatter(self.voxels) for stack in self._stacks])
            self.voxels, change = self._minimised(self._vector, self.voxels)
            self._rounds += 1
        if last:
            shortfall = f"its last step changed the volume by {change:.1%} of the contrast"
            note_convergence("Least squares of the slices", change <= _UNSETTLED, shortfall)

    @property
    def unseen(self) -> np.ndarray:
        """The voxels that lie in no slice, and are filled in from their surroundings."""
        return (
            np.sum([stack.spread(stack.equations(stack.sums.sum(0))[0]) for stack in self._stacks], 0) < _SEEN
        )

    def standard_error(self) -> np.ndarray:
        """Half the difference between the volumes of the two halves of the slices, to first order, as a local RMS.

        An unseen voxel could be like any of its surroundings, and gets their deviation too.
        """
        vector = np.zeros_like(self.voxels)
        for stack, precision in zip(self._stacks, self._precisions):
            diagonal, beside, b = stack.equations((stack.sums[0] - stack.sums[1]) * precision)
            vector += stack.spread(b - tridiagonal(diagonal, beside, stack.shown(self.voxels)))
        difference = self._minimised(vector, np.zeros_like(vector))[0]
        variance = separable.blurred(difference**2, self._grid, 1.5 * self._grid.spacing)
        mean, square = (separable.blurred(self.voxels**power, self._grid, _NEARBY_MM) for power in (1, 2))
        return np.sqrt(variance + self.unseen * (square - mean**2).clip(0))

    def _weigh(self, scatters: list[np.ndarray]) -> None:
        """Noise averages out over the n pixels within a slice's thickness, but the error that they share does not:

            variance = s^2 + n (shared error^2 + shared scatter^2 max(s^2 - usual s^2, 0))

        scatters: s^2 on each stack's lattice
        """
        self._precisions, self._equations = [], []
        self._vector = np.zeros(self._grid.shape, np.float32)
        for stack, scatter in zip(self._stacks, scatters):
            sums = stack.sums.sum(0)
            count = stack.within_slice(sums[0])
            sampled = scatter[::2, ::2, ::2][count[::2, ::2, ::2] > _SEEN]
            usual = np.percentile(sampled, _USUAL_PERCENTILE) if sampled.size else 0
            shared = _SHARED_ERROR**2 + _SHARED_SCATTER**2 * (scatter - np.float32(usual)).clip(0)
            self._precisions.append(1 / (np.maximum(scatter, _SHARED_ERROR**2) + count * shared))
            sums *= self._precisions[-1]
            self._equations.append(stack.equations(sums))
            self._vector += stack.spread(self._equations[-1][2])
        self._density = self._data_term(np.ones_like(self._vector))

    def _first_guess(self) -> np.ndarray:
        """The mean of the slices that hold each voxel, and in the gaps between slices that of the nearest."""
        total, weight = self._vector.copy(), self._density.copy()
        for share, mm in ((1e-2, _NEARBY_MM), (1e-4, 4 * _NEARBY_MM)):
            total += share * separable.blurred(self._vector, self._grid, mm)
            weight += share * separable.blurred(self._density, self._grid, mm)
        return total / (weight + 1e-8)

    def _stiffness(self) -> np.ndarray:
        """The weight of each voxel's squared steps, in the quadratic that touches the second term at `voxels`."""
        squared = np.full(self._grid.shape, (_EDGE_SLOPE * self._grid.spacing[0]) ** 2, np.float32)
        for axis in range(3):
            np.moveaxis(squared, axis, 0)[:-1] += np.moveaxis(np.diff(self.voxels, axis=axis) ** 2, axis, 0)
        return _SMOOTHNESS / np.sqrt(squared)

    def _data_term(self, voxels: np.ndarray) -> np.ndarray:
        total = np.zeros_like(voxels)
        for stack, (diagonal, beside, _) in zip(self._stacks, self._equations):
            total += stack.spread(tridiagonal(diagonal, beside, stack.shown(voxels)))
        return total

    def _minimised(self, vector: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
        """Preconditioned conjugate gradients. Also gives the RMS of the last step."""
        stiffness = self._stiffness()

        def hessian_times(voxels: np.ndarray) -> np.ndarray:
            result = self._data_term(voxels)
            for axis in range(3):
                values, weights, out = (np.moveaxis(array, axis, 0) for array in (voxels, stiffness, result))
                flow = values[1:] - values[:-1]
                flow *= weights[:-1]
                out[1:] += flow
                out[:-1] -= flow
            return result

        scale = 1 / (self._density + 6 * stiffness)
        voxels, residual = start.copy(), vector - hessian_times(start)
        direction, last, length = np.zeros_like(voxels), np.inf, 0.0
        for _ in range(_STEPS):
            scaled = scale * residual
            if (size := float(np.vdot(residual, scaled))) == 0:
                break
            direction *= size / last
            direction += scaled
            curved, last = hessian_times(direction), size
            length = size / float(np.vdot(direction, curved))
            voxels += length * direction
            residual -= length * curved
        return voxels, length * float(np.sqrt(np.mean(direction**2)))
