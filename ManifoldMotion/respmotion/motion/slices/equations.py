"""A Gauss-Newton step of the modes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from respmotion.motion.slices.prior import SHRINKING, Prior
from respmotion.motion.slices.views import Comparison, View
from respmotion.values import Grid

_CELL_WEIGHT = 100.0  # of a cell's slices, against the prior
# Thick slices show an edge that slants through them only roughly, which passes for a slide along that edge. So
# motion through the slices is held back by this share of the evidence in their planes, unless it runs from
# head to foot, as breathing does.
_THROUGH_SHRINKING = 0.005
_ITERATIONS = 20


class Contribution(NamedTuple):
    """Of one position, at the nodes that it passes through."""

    nodes: np.ndarray
    structure: np.ndarray  # (node, 3, 3): the slices' mean of the sum of weight * slope * slope', in 1 / mm^2
    moments: np.ndarray  # (mode, mode): the mean of w w'
    right_side: np.ndarray  # (node, mode, 3)


def contribution_of(
    view: View, seen: Comparison, pixel_weights: np.ndarray, weights: np.ndarray
) -> Contribution:
    """`pixel_weights` is (slice, pixel), and `weights` (slice, mode)."""
    weighted, turn = seen.slopes * pixel_weights, view.to_entries
    # The reference's errors are the same in every slice, so more slices must not outvote the prior.
    share = np.float32(_CELL_WEIGHT * view.pixel_volume / len(weights))
    structure = view.to_nodes @ np.einsum("cnp,dnp->pcd", weighted, seen.slopes).reshape(-1, 9)
    weighted *= seen.residuals
    right_side = view.to_nodes @ (weights.T @ weighted).T.reshape(pixel_weights.shape[1], -1)
    return Contribution(
        view.nodes,
        share * turn @ structure.reshape(-1, 3, 3) @ turn.T,
        weights.T @ weights / len(weights),
        share * right_side.reshape(len(view.nodes), -1, 3) @ turn.T,
    )


class ModeEquations:
    """The normal equations for a change X (node, mode, 3) of the modes U:

        C_i X_i G_i + k (L X)_i = b_i - k (L U)_i    at each node i

    G is the images' structure around the node, C the moments of the weights that it was seen with, k each mode's
    stiffness, and L the prior. The product of C and G only approximates the curvature, but b is the exact
    gradient, so the steps end at the true minimum.
    """

    def __init__(self, nodes: Grid, stiffness: np.ndarray) -> None:
        self.nodes, self._stiffness = nodes, stiffness[:, None]
        count, modes = int(np.prod(nodes.shape)), len(stiffness)
        self.structure = np.zeros((count, 3, 3), np.float32)
        self._moments = np.zeros((count, modes, modes), np.float32)
        self._right_side = np.zeros((count, modes, 3), np.float32)

    def add(self, part: Contribution) -> None:
        self.structure[part.nodes] += part.structure
        self._moments[part.nodes] += np.einsum("ncc->n", part.structure)[:, None, None] * part.moments
        self._right_side[part.nodes] += part.right_side

    @property
    def moments(self) -> np.ndarray:
        return self._moments / (np.einsum("ncc->n", self.structure) + np.float32(1e-20))[:, None, None]

    def _held_back(self, normal: np.ndarray) -> np.ndarray:
        in_plane = np.einsum("ncc->n", self.structure) - self.structure @ normal @ normal
        return _THROUGH_SHRINKING * (1 - normal[2] ** 2) * in_plane

    def step(self, modes: np.ndarray, prior: Prior) -> np.ndarray:
        moments, stiffness = self.moments, self._stiffness
        terms = [(matrix, stiffness * factors) for matrix, factors in prior.around(modes[:, 0])]
        normal = self.nodes.normal.astype(np.float32)
        across = self._held_back(normal)[:, None, None] * np.outer(normal, normal)

        def restraint(values: np.ndarray) -> np.ndarray:
            flat, total = values.reshape(len(values), -1), moments @ values @ across
            for matrix, factors in terms:
                total += factors * (matrix @ flat).reshape(values.shape)
            return total

        diagonal = np.einsum("nkk,ncc->nkc", moments, self.structure + across)
        diagonal += sum(matrix.diagonal()[:, None, None] * factors for matrix, factors in terms)
        # A translation of the whole body costs the prior nothing, and node by node it would be found slowly.
        whole = np.tensordot(moments, self.structure + across, (0, 0)).swapaxes(1, 2)
        whole = whole.reshape(modes[0].size, -1)
        whole = np.linalg.inv(whole + np.diag(SHRINKING * len(modes) * stiffness.repeat(3)))
        return _conjugate_gradients(
            lambda values: moments @ values @ self.structure + restraint(values),
            self._right_side - restraint(modes),
            lambda rest: rest / diagonal + (whole @ rest.sum(0).ravel()).reshape(-1, 3).astype(np.float32),
        )


def _conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray], right_side: np.ndarray, precondition: Callable
) -> np.ndarray:
    """A fixed number of steps: the equations are renewed before they need to be solved exactly."""
    from scipy.sparse.linalg import LinearOperator, cg

    def operator(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        size = right_side.size
        return LinearOperator((size, size), lambda x: function(x.reshape(right_side.shape)), dtype=np.float32)

    found = cg(
        operator(product), right_side.ravel(), rtol=1e-3, maxiter=_ITERATIONS, M=operator(precondition)
    )[0]
    return found.reshape(right_side.shape)
