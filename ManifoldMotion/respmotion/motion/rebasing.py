"""The same motion, told from another breathing state."""

import numpy as np

from respmotion.states.measuring import spread_out
from respmotion.values import Grid
from respmotion.values.motion import MotionModel

_FRAMES_A_MODE = 3
_RIDGE = 1e-4


def carrying_from(model: MotionModel, state: np.ndarray, nodes: Grid) -> MotionModel:
    """A forward model on `nodes`, which takes the body in `state` (mode,) to each frame. `model` is a backward one.

    The inverse of a sum of modes is no such sum, but to second order it is one, with the products of the weights
    as further weights. Only products with the first, the depth, are large. Exact fields of some frames fix the modes.
    """
    moved = model.weights - state
    weights = np.hstack([moved, moved * moved[:, :1]])
    scales = weights.std(0) + 1e-6
    frames = spread_out(weights / scales, 0, _FRAMES_A_MODE * len(scales))
    points = nodes.points().reshape(-1, 3)
    in_reference = points + model.field_of(state).at(points)
    fields = [(model.field(frame).sources(in_reference) - points).T for frame in frames]
    design = weights[frames] / scales
    solver = np.linalg.solve(design.T @ design + _RIDGE * np.eye(len(scales)), design.T) / scales[:, None]
    modes = np.tensordot(solver, fields, 1).reshape(-1, 3, *nodes.shape).astype(np.float32)
    return MotionModel(nodes, modes, weights, forward=True)
