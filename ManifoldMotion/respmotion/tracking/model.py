"""3D motion as a few modes on a grid of nodes, fitted to every slice so far.

A slice adds to the normal equations of the nodes that it passes through, and is then dropped. So memory and
work stay constant, and nothing is forgotten.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from respmotion.convergence import note_convergence
from respmotion.values import DisplacementField, Grid

_SMOOTHNESS = 0.5
_SLIDING = 0.007  # past this strain, a difference costs its size and not its square
_SHRINKING = 1e-4
_RELAXATIONS = 4
_RESIDUAL = 2e-4  # of the right-hand side; the modes are then within about 0.02 mm
_ITERATIONS = 500


@dataclass(eq=False)
class MotionModel:
    nodes: Grid
    modes: np.ndarray  # (node, term * 3)
    normal: np.ndarray  # (node, term * 3, term * 3)
    pull: np.ndarray  # (node, term * 3)
    stiffness: np.ndarray  # (term,)
    sweeps: float = 0  # slices learned, for each position

    def __post_init__(self) -> None:
        numbers = np.arange(len(self.modes)).reshape(self.nodes.shape)
        steps = [(axis, step) for axis in range(3) for step in (-1, 1)]
        # At an edge a node is its own neighbour, which pulls on nothing.
        self._neighbours = np.column_stack(
            [numbers.take(np.arange(numbers.shape[a]) + step, a, mode="clip").ravel() for a, step in steps]
        )
        self._apart = self.nodes.spacing.repeat(2).astype(np.float32)

    @classmethod
    def still(cls, nodes: Grid, stiffness: np.ndarray) -> "MotionModel":
        count, width = int(np.prod(nodes.shape)), 3 * len(stiffness)
        vectors = np.zeros((count, width), np.float32)
        return cls(nodes, vectors, np.zeros((count, width, width), np.float32), vectors.copy(), stiffness)

    def forget(self) -> None:
        self.normal[:], self.pull[:], self.sweeps = 0, 0, 0

    def at(self, rows: np.ndarray | slice, terms: np.ndarray) -> np.ndarray:
        """The displacement of those nodes: (node, 3)."""
        return self.modes[rows] @ np.kron(terms[:, None], np.eye(3)).astype(np.float32)

    def field(self, terms: np.ndarray) -> DisplacementField:
        return DisplacementField(self.at(slice(None), terms).T.reshape(3, *self.nodes.shape), self.nodes)

    def add(self, rows: np.ndarray, terms: np.ndarray, precision: np.ndarray, pull: np.ndarray) -> None:
        """A measurement of the displacement of those nodes: its precision (node, 3, 3), and that times it."""
        terms = terms.astype(np.float32)
        blocks = np.outer(terms, terms)[:, None, :, None] * precision[:, None, :, None]
        self.normal[rows] += blocks.reshape(len(rows), *self.normal.shape[1:])
        self.pull[rows] += (terms[:, None] * pull[:, None]).reshape(len(rows), -1)

    def _springs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """To each neighbour; how stiff each unknown is; and each node's own block with its springs."""
        others, main = self._neighbours[rows], self.modes[:, 3:6]
        strain = np.linalg.norm(main[others] - main[rows, None], axis=2) / self._apart
        # Errors in the exhale images are the same in every sweep, so more sweeps must not outvote smoothness.
        springs = np.float32(_SMOOTHNESS * self.sweeps) * (others != rows[:, None]) * (10 / self._apart) ** 2
        springs /= np.hypot(1, strain / _SLIDING)
        stiffness, blocks = self.stiffness.repeat(3).astype(np.float32), self.normal[rows]
        each = np.arange(len(stiffness))
        blocks[:, each, each] += (springs.sum(1)[:, None] + _SHRINKING * self.sweeps) * stiffness
        return springs, stiffness, blocks

    def relax(self, rows: np.ndarray) -> None:
        """Refits those nodes, with all others held."""
        springs, stiffness, blocks = self._springs(rows)
        inverse, others = np.linalg.inv(blocks), self._neighbours[rows]
        for _ in range(_RELAXATIONS):
            pull = self.pull[rows] + stiffness * (springs[:, None] @ self.modes[others])[:, 0]
            self.modes[rows] = (inverse @ pull[..., None])[..., 0]

    def solve(self) -> None:
        count, shape = len(self.modes), self.modes.shape
        springs, stiffness, blocks = self._springs(np.arange(count))
        linked = sparse.csr_array(
            (springs.ravel(), self._neighbours.ravel(), 6 * np.arange(count + 1)), (count, count)
        )
        inverse = np.linalg.inv(blocks)

        def times(matrices: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.einsum("nij,nj->ni", matrices, values.reshape(shape))

        system, guide = (
            LinearOperator((self.modes.size,) * 2, product, dtype=np.float32)
            for product in (
                lambda x: times(blocks, x) - stiffness * (linked @ x.reshape(shape)),
                lambda x: times(inverse, x),
            )
        )
        found, unfinished = cg(
            system, self.pull.ravel(), self.modes.ravel(), rtol=_RESIDUAL, maxiter=_ITERATIONS, M=guide
        )
        note_convergence(
            "The fit of the 3D motion", not unfinished, f"{_ITERATIONS} conjugate gradient steps fell short"
        )
        self.modes = found.reshape(shape).astype(np.float32)
