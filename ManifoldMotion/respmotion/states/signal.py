"""The one number that stands for a frame's breathing: how far the diaphragm has descended."""

from collections.abc import Sequence

import numpy as np

from respmotion.registration.flow import FEET
from respmotion.states.measuring import Measured
from respmotion.values import SliceScan

_IN_PLANE = 0.7  # the cosine from which a plane counts as showing a direction


def diaphragm_mixture(
    scan: SliceScan, measured: Sequence[Measured], loadings: np.ndarray, main_direction: np.ndarray
) -> np.ndarray | None:
    """The mixture of the state's dimensions that moves organs furthest from head to foot; its sign is open.

    The largest change in the picture will not do: that may be the chest wall, which has a rhythm of its own.
    With d_x the head-foot motion at node x for a unit of each dimension, the mixture is the main eigenvector
    of sum_x w_x d_x d_x', where w_x says how well that motion can be seen.

    loadings: how each position's features change with the state, (position, feature, dimension)
    main_direction: of the motion in LPS, which stands in for head-foot if the scan has no orientation
    Returns None if no slice holds that direction, as in an axial stack.
    """
    direction = FEET if scan.stacks[0].grid.oriented else main_direction
    moments = np.zeros((loadings.shape[2],) * 2)
    for position, own, loading in zip(scan.positions, measured, loadings):
        along = position.plane.directions[1:] @ direction
        if np.linalg.norm(along) < _IN_PLANE:
            continue
        descent = np.einsum("md,a,max->dx", loading[: len(own.motion.modes)], along, _flat(own.motion.modes))
        seen = along**2 @ _flat(own.visibility)
        moments += (descent * seen / (seen + np.percentile(seen, 75) + 1e-20)) @ descent.T
    return np.linalg.eigh(moments)[1][:, -1] if moments.any() else None


def _flat(on_nodes: np.ndarray) -> np.ndarray:
    return on_nodes.reshape(*on_nodes.shape[:-2], -1)
