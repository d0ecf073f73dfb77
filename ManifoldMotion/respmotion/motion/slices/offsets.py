"""A position's states may all rise while the reference around it sinks, and its slices fit as well as before.

If the sweep keeps step with breathing, the rhythm cannot tell such offsets either. But they leave steps in the
reference, where anatomy runs smoothly from slice to slice.
"""

import numpy as np

from respmotion.motion.nodes import node_weights
from respmotion.motion.slices.reference import Reference
from respmotion.values import Grid, separable
from respmotion.values.stack import Stack

_PIXEL_MM, _POOL_MM = 5.0, 10.0
_ROUGHNESS = 0.1  # of the slices' spacing: how far real anatomy departs from the mean of both neighbours
_STEPS = 10
_GROWTH = 0.5  # the deviation of a factor on all offsets, which the waveform tells least well
_ALONG_THE_BODY = 0.7


def shows_steps(stack: Stack) -> bool:
    """Axial slices do not: breathing takes the organs through them."""
    return stack.even and len(stack.members) > 2 and abs(stack.grid.normal[2]) < _ALONG_THE_BODY


def doubt_of(means: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The covariance of the errors of the positions' mean states (member, dimension), given each one's in depth."""
    means = means - means.mean(0)
    prior = _GROWTH**2 * np.multiply.outer(means, means)
    prior[:, 0, :, 0] += np.diag(variance)
    return prior


def smoothest_offsets(
    stack: Stack, reference: Reference, nodes: Grid, modes: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the states of the stack's positions, (member, dimension), and the variance left in depth.

        minimise  sum_p |V_p(d_p) - (V_p-1(d_p-1) + V_p+1(d_p+1)) / 2|^2 + d' prior^-1 d

    V_p(d) is the reference in plane p, moved by -d U within it. Each plane gives one equation, along the depth.

    modes: U, (node, dimension, 3)
    prior: the covariance of the offsets, (member, dimension, member, dimension)
    """
    grid = stack.grid.coarsened((stack.grid.spacing[0], _PIXEL_MM, _PIXEL_MM))
    rest = reference.grid.to_indices(grid.points())
    at_pixels = node_weights(nodes, grid.points().reshape(-1, 3)) @ modes.reshape(len(modes), -1)
    moves = at_pixels.reshape(*grid.shape, -1, 3) @ np.linalg.inv(reference.grid.steps)
    moves[..., 0] = 0
    count, dimensions = prior.shape[:2]
    prior = prior.reshape(count * dimensions, -1)
    curvature = -np.diff(np.eye(count), 2, axis=0) / 2
    pool = separable.between(grid, grid, _POOL_MM)[1:]
    offsets = np.zeros((count, dimensions))
    for _ in range(_STEPS):
        moved = rest - np.einsum("pd,pijdc->pijc", offsets, moves)
        images, slopes, _ = reference.read(np.moveaxis(moved, -1, 0).astype(np.float32))
        steps = np.tensordot(curvature, images, 1)
        squares = separable.apply(pool, steps**2)
        weights = 1 / (squares + np.median(squares) + 1e-12)
        slopes = (slopes[:, :-2] + 2 * slopes[:, 1:-1] + slopes[:, 2:]) / 4
        changes = np.einsum("cpij,pijdc->pdij", slopes, moves[1:-1])
        along = weights * changes[:, 0]
        # In mm of visible motion, so that the roughness of anatomy is each equation's error.
        edges = (weights * ((slopes[1:].T / reference.grid.spacing[1:]).T ** 2).sum(0)).sum((1, 2))
        norms = np.sqrt((along * changes[:, 0]).sum((1, 2)) * edges) + 1e-20
        effects = np.einsum("pij,pdij->pd", along, changes) / norms[:, None]
        design = (curvature[:, :, None] * effects[:, None]).reshape(len(curvature), -1)
        seen = (along * steps).sum((1, 2)) / norms + design @ offsets.ravel()
        noise = (_ROUGHNESS * stack.grid.spacing[0]) ** 2 * np.eye(len(design))
        gain = np.linalg.solve(design @ prior @ design.T + noise, design @ prior).T
        offsets = (gain @ seen).reshape(count, dimensions)
    left = (prior - gain @ design @ prior)[::dimensions, ::dimensions]
    about_the_mean = (
        np.eye(count) - 1 / count
    )  # an offset of all positions alike only names another reference
    return offsets, np.diag(about_the_mean @ left @ about_the_mean)
