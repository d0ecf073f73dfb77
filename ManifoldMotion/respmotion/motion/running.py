"""The modes of a `MotionModel`, kept up to date as slices arrive (docs/tracking.md).

The modes U minimise

    E(U) = sum_slices sum_nodes (U_i' a - d)' P (U_i' a - d) / 2  +  sweeps * sum_k s_k TV(U_k)

where a is a slice's weight of each mode, and d is the displacement that it measured at node i, with precision P.
A slice adds to the normal equations of the nodes that it passes through, and is then dropped. So memory and
work stay constant, and nothing is forgotten. The total variation lets organs slide; it is minimised as springs
between neighbouring nodes, which are weakened where the strain is large (iteratively reweighted least squares).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from respmotion.convergence import note_convergence
from respmotion.values import Grid

# The first three were chosen on thorax MR that was moved by known motion.
_SMOOTHNESS = 1.5  # of a spring between nodes 10 mm apart, in 1 / mm^2 for each sweep
_SLIDING = 0.002  # past this strain, a difference costs its size and not its square
_SHRINKING = 1e-4  # towards no motion, where nothing shows any
_RELAXATIONS = 4
_RESIDUAL = 2e-4  # of the right-hand side; the modes are then within about 0.02 mm
_ITERATIONS = 500


@dataclass(eq=False)
class RunningFit:
    """Mode 0 is a constant offset, and mode 1 the main breathing motion, whose strain says where organs slide."""

    nodes: Grid
    modes: np.ndarray  # (node, mode * 3), LPS mm
    normal: np.ndarray  # (node, mode * 3, mode * 3): each node's block of the normal matrix, without springs
    right_side: np.ndarray  # (node, mode * 3)
    stiffness: np.ndarray  # s: (mode,)
    sweeps: float = 0  # slices learned, for each position

    def __post_init__(self) -> None:
        numbers = np.arange(len(self.modes)).reshape(self.nodes.shape)
        steps = [(axis, step) for axis in range(3) for step in (-1, 1)]
        # (node, 6). At an edge a node is its own neighbour, which pulls on nothing.
        self.neighbours = np.column_stack(
            [numbers.take(np.arange(numbers.shape[a]) + step, a, mode="clip").ravel() for a, step in steps]
        )
        self._apart = self.nodes.spacing.repeat(2).astype(np.float32)

    @classmethod
    def still(cls, nodes: Grid, stiffness: np.ndarray) -> "RunningFit":
        count, width = int(np.prod(nodes.shape)), 3 * len(stiffness)
        vectors = np.zeros((count, width), np.float32)
        return cls(nodes, vectors, np.zeros((count, width, width), np.float32), vectors.copy(), stiffness)

    def forget(self) -> None:
        """Drops the measurements. The modes stay, as the start of the next fit."""
        self.normal[:] = 0
        self.right_side[:] = 0
        self.sweeps = 0

    def at(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The displacement of those nodes, (node, 3), for one weight of each mode."""
        return self.modes[rows] @ np.kron(weights[:, None], np.eye(3)).astype(np.float32)

    def on_grid(self) -> np.ndarray:
        """A copy of the modes as a `MotionModel` holds them: (mode, 3, *nodes.shape)."""
        return self.modes.T.copy().reshape(-1, 3, *self.nodes.shape)

    def add(self, rows: np.ndarray, weights: np.ndarray, precision: np.ndarray, weighted: np.ndarray) -> None:
        """A measurement d of the displacement of those nodes.

        weights: a, (mode,)
        precision: P, (node, 3, 3), in 1 / mm^2
        weighted: P d, (node, 3)
        """
        weights = weights.astype(np.float32)
        blocks = np.outer(weights, weights)[:, None, :, None] * precision[:, None, :, None]
        self.normal[rows] += blocks.reshape(len(rows), *self.normal.shape[1:])
        self.right_side[rows] += (weights[:, None] * weighted[:, None]).reshape(len(rows), -1)

    def _springs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """To each neighbour; how stiff each unknown is; and each node's own block with its springs."""
        others, main = self.neighbours[rows], self.modes[:, 3:6]
        strain = np.linalg.norm(main[others] - main[rows, None], axis=2) / self._apart
        # Errors in the exhale images are the same in every sweep, so more sweeps must not outvote smoothness.
        springs = np.float32(_SMOOTHNESS * self.sweeps) * (others != rows[:, None]) * (10 / self._apart) ** 2
        springs /= np.hypot(1, strain / _SLIDING)
        stiffness, blocks = self.stiffness.repeat(3).astype(np.float32), self.normal[rows]
        each = np.arange(len(stiffness))
        blocks[:, each, each] += (springs.sum(1)[:, None] + _SHRINKING * self.sweeps) * stiffness
        return springs, stiffness, blocks

    def relax(self, rows: np.ndarray) -> None:
        """Refits those nodes with all others held, by block Jacobi steps."""
        springs, stiffness, blocks = self._springs(rows)
        inverse, others = np.linalg.inv(blocks), self.neighbours[rows]
        for _ in range(_RELAXATIONS):
            right_side = self.right_side[rows] + stiffness * (springs[:, None] @ self.modes[others])[:, 0]
            self.modes[rows] = (inverse @ right_side[..., None])[..., 0]

    def solve(self) -> None:
        """Refits all nodes, by conjugate gradients with each node's block as the preconditioner."""
        count, shape = len(self.modes), self.modes.shape
        springs, stiffness, blocks = self._springs(np.arange(count))
        linked = sparse.csr_array(
            (springs.ravel(), self.neighbours.ravel(), 6 * np.arange(count + 1)), (count, count)
        )
        inverse = np.linalg.inv(blocks)

        def times(matrices: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.einsum("nij,nj->ni", matrices, values.reshape(shape))

        system, preconditioner = (
            LinearOperator((self.modes.size,) * 2, product, dtype=np.float32)
            for product in (
                lambda x: times(blocks, x) - stiffness * (linked @ x.reshape(shape)),
                lambda x: times(inverse, x),
            )
        )
        right_side, start = self.right_side.ravel(), self.modes.ravel()
        found, unfinished = cg(
            system, right_side, start, rtol=_RESIDUAL, maxiter=_ITERATIONS, M=preconditioner
        )
        note_convergence(
            "The fit of the 3D motion", not unfinished, f"{_ITERATIONS} conjugate gradient steps fell short"
        )
        self.modes = found.reshape(shape).astype(np.float32)
