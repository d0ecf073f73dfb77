"""Moves that descent cannot make. Coarse levels drag the ribs along with the liver; these give them back."""

from itertools import product

import numpy as np

from respmotion.registration.level import Problem

_PRICE_OF_MOTION = 0.003  # a mm, in correlation


def prefer_small_motion(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    """Registers again from rest, and keeps that wherever it fits as well.

    Ribs repeat, so one rib further on fits too; the smaller motion wins where there is anything to see.
    """
    small = problem.solved(np.zeros_like(nodes), 12, reach=0.5)
    similarity = problem.level.similarity
    structure = problem.around_nodes(1 - similarity.floor / similarity.deviation**2)
    further = np.linalg.norm(nodes, axis=0) - np.linalg.norm(small, axis=0)
    allowance = _PRICE_OF_MOTION * further * (2 * structure - 1)
    return np.where(problem.local_costs(small) < problem.local_costs(nodes) + allowance, small, nodes)


def borrow_from_neighbours(problem: Problem, nodes: np.ndarray) -> np.ndarray:
    """Each node takes the motion of a node nearby if that fits better, which sharpens a sliding edge."""
    best, least = nodes, problem.local_costs(nodes)
    for axis, shift in product(range(2, nodes.ndim), (2, -2, 4, -4)):
        borrowed = nodes.take(np.arange(nodes.shape[axis]) + shift, axis, mode="clip")
        costs = problem.local_costs(borrowed)
        best, least = np.where(costs < least, borrowed, best), np.minimum(costs, least)
    return best
