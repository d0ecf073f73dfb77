"""One embedding of any number of linked datasets (equations 4.9 and 5.2)."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from respmotion.manifold.kernels import Links

_EXACT_POINTS = 4000
_DIRECT_POINTS = 400


def embed_jointly(
    costs: Sequence[np.ndarray], links: Mapping[tuple[int, int], Links], mu: float, dimensions: int
) -> list[np.ndarray]:
    """An (n, d) embedding for each cost matrix; each has zero mean, and together unit covariance.

    The thesis centres only their union. A weak coupling then spends the dimensions on telling the datasets
    apart, and aligns nothing.

    Past 4000 points, each dataset is confined to its own cheapest eigenvectors, which bounds the problem.
    """
    blocks = [cost.copy() for cost in costs]
    for (p, q), link in links.items():
        for block, points in ((blocks[p], link.rows), (blocks[q], link.columns)):
            block[np.diag_indices_from(block)] += mu * np.bincount(points, link.weights, len(block))
    total = sum(map(len, costs))
    kept = total if total <= _EXACT_POINTS else max(_EXACT_POINTS // len(costs), 2 * dimensions)
    bases = [_centred_basis(cost)[:, :kept] for cost in costs]
    edges = np.cumsum([0, *(basis.shape[1] for basis in bases)])
    spans = [slice(start, stop) for start, stop in pairwise(edges)]

    matrix = linalg.block_diag(*(basis.T @ block @ basis for basis, block in zip(bases, blocks)))
    for (p, q), link in links.items():
        kernel = sparse.csr_array((link.weights, link[:2]), shape=(len(costs[p]), len(costs[q])))
        matrix[spans[p], spans[q]] = -mu * bases[p].T @ (kernel @ bases[q])
        matrix[spans[q], spans[p]] = matrix[spans[p], spans[q]].T
    vectors = _smallest_eigenvectors(matrix, min(dimensions, len(matrix)))

    points = np.vstack([basis @ vectors[span] for basis, span in zip(bases, spans)]) * np.sqrt(total)
    points *= np.sign(points[abs(points).argmax(0), np.arange(points.shape[1])])
    return np.split(points, np.cumsum([len(cost) for cost in costs])[:-1])


def _centred_basis(cost: np.ndarray) -> np.ndarray:
    """The eigenvectors of a cost, cheapest first, without the constant one."""
    return np.linalg.eigh(cost + (np.trace(cost) + 1) / len(cost))[1][:, :-1]


def _smallest_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Overwrites `matrix`."""
    size, scale = len(matrix), np.trace(matrix)
    if size <= _DIRECT_POINTS:
        return linalg.eigh(matrix, subset_by_index=(0, count - 1))[1]
    matrix[np.diag_indices(size)] += 1e-9 * scale / size
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    inverse = LinearOperator(
        matrix.shape, lambda v: linalg.cho_solve(factor, v, check_finite=False), dtype=float
    )
    start = np.random.default_rng(0).normal(size=size)
    return eigsh(inverse, count, v0=start, tol=1e-8)[1][:, ::-1]
