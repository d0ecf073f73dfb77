"""How smooth the modes are expected to be."""

import numpy as np
from scipy import sparse

from respmotion.values import Grid, SliceScan
from respmotion.values.stack import is_axial

# Against the slices, whose weight is in `equations`. All were found on simulated scans.
_STRETCH, _BEND = 50.0, 25600.0  # mm^2 and mm^4
# From slice to slice, where the states' errors could pass for motion.
_STRETCH_ACROSS, _BEND_ACROSS = 3.0, 10.0
# Position by position, neighbours set each other's scale. The body wall rises as one, but the diaphragm descends
# less at the heart than under the lungs. So front-back motion is the better guide: factors for (L, P, S).
_ACROSS_IN_TURN = np.array([1, 5, 0.2], np.float32)
_SLIDING = 0.05  # past this strain in the first mode, a difference costs its size and not its square
SHRINKING = 1e-3

_Difference = tuple[sparse.csr_array, float]  # as a strain, and its weight


class Prior:
    """L = sum of D' R D, over the first and second differences D along each axis of the nodes.

    R gives way where the first mode is sheared, so that organs may slide in all modes.
    """

    def __init__(self, nodes: Grid, scan: SliceScan) -> None:
        across, within = _differences(nodes, 0), [*_differences(nodes, 1), *_differences(nodes, 2)]
        alike = np.ones(3, np.float32)
        self._groups = [(across + within, alike)]
        if scan.in_turn and not is_axial(scan.stacks[0]):
            self._groups = [(across, _ACROSS_IN_TURN), (within, alike)]

    def around(self, first_mode: np.ndarray) -> list[tuple[sparse.csr_array, np.ndarray]]:
        """The terms of L, each with a factor for the three components. `first_mode` is (node, 3)."""
        terms = []
        for differences, factors in self._groups:
            matrix = SHRINKING * sparse.eye_array(len(first_mode), dtype=np.float32, format="csr")
            for difference, weight in differences:
                strains = np.linalg.norm(difference @ first_mode, axis=1)
                springs = sparse.diags_array(np.float32(weight) / np.hypot(1, strains / _SLIDING))
                matrix = matrix + difference.T @ (springs @ difference)
            terms.append((matrix, factors))
        return terms


def _differences(nodes: Grid, axis: int) -> list[_Difference]:
    count, mm, shape = nodes.shape[axis], nodes.spacing[axis], nodes.shape
    before, after = (sparse.eye_array(int(np.prod(n))) for n in (shape[:axis], shape[axis + 1 :]))
    stretch = _STRETCH * (_STRETCH_ACROSS if axis == 0 else 1)
    bend = _BEND * (_BEND_ACROSS if axis == 0 else 1) / mm**2
    found = []
    for order, weight in ((1, stretch), (2, bend))[: count - 1]:
        along = sparse.csr_array(np.diff(np.eye(count), order, axis=0) / mm)
        found.append((sparse.kron(sparse.kron(before, along), after, "csr").astype(np.float32), weight))
    return found
