"""A first guess at the motion through axial slices whose sweep keeps step with breathing.

Each position then keeps to one depth, so the stack shows its anatomy out of order, and has no slope to descend.
"""

from itertools import product

import numpy as np

from respmotion.motion.slices.terms import Terms
from respmotion.states.finding import SliceStates
from respmotion.states.measuring import thinned
from respmotion.values import Grid, separable

_SLICES = 400
_PIXEL_MM, _POOL_MM, _NEAR_MM = 8.0, 20.0, 4.0
_DESCENTS_MM = np.arange(-13, 14.0)  # for one deviation of depth
# In radians of a breath. Such slices may read the chest, which lags the diaphragm.
_LEADS = (-0.6, -0.3, 0, 0.3, 0.6)


def sorting_modes(found: SliceStates, terms: Terms, nodes: Grid) -> np.ndarray:
    """Modes (node, dimension, 3) along the normal, under which other positions' slices best predict each slice.

    Slice n shows the level z_n + a(x, y) d_n of the reference. Every descent a is tried in each part of the plane,
    for several mixtures d of the depth and its speed.
    """
    scan, stack, states = found.steadied, found.scan.stacks[0], terms.first_states
    frames = thinned(np.flatnonzero(found.sound & np.isin(scan.position_of, stack.members)), _SLICES)
    plane = stack.grid.plane(0)
    coarse = plane.coarsened(_PIXEL_MM)
    slices = [scan.slice_at(frame) for frame in frames]
    images = separable.apply(
        separable.between(plane, coarse, _PIXEL_MM / 2)[1:], np.vstack([s.voxels for s in slices])
    )
    levels = np.array([own.grid.origin @ plane.normal for own in slices])
    others = scan.position_of[frames, None] != scan.position_of[frames]
    mixtures = _mixtures(terms)
    errors = np.empty((len(mixtures), len(_DESCENTS_MM), *coarse.shape[1:]), np.float32)
    for (m, mixture), (a, descent) in product(enumerate(mixtures), enumerate(_DESCENTS_MM)):
        shown = levels + descent * states[frames] @ mixture
        weights = (others / (1 + (np.subtract.outer(shown, shown) / _NEAR_MM) ** 2) ** 3).astype(np.float32)
        errors[m, a] = abs(images - np.tensordot(weights / weights.sum(1)[:, None], images, 1)).mean(0)
    errors = separable.apply(separable.between(coarse, coarse, _POOL_MM)[1:], errors)
    best = errors.min(1).sum((1, 2)).argmin()
    descents = _DESCENTS_MM[errors[best].argmin(0)]
    at_nodes = separable.apply(separable.between(coarse, nodes, _POOL_MM / 2)[1:], descents)
    return np.einsum(
        "n,k,c->nkc", np.broadcast_to(at_nodes, nodes.shape).ravel(), mixtures[best], plane.normal
    )


def _mixtures(terms: Terms) -> np.ndarray:
    """Of the state's dimensions, (mixture, dimension); each gives a depth of unit deviation."""
    states, depth = terms.first_states, np.eye(terms.dimensions)[0]
    if not terms.chronology:
        return depth[None]
    speed = terms.chronology.by_frame(np.gradient(states[terms.chronology.order, 0]))
    speed = speed @ states * (1 - depth)
    return np.outer(np.cos(_LEADS), depth) + np.outer(np.sin(_LEADS), speed / (np.linalg.norm(speed) or 1))
