"""How far a fitted model may be from the truth. The constants were set on simulated scans (docs/motion.md)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from respmotion.motion.slices.equations import ModeEquations
from respmotion.motion.slices.reading import Reading
from respmotion.values import SliceScan, separable

_DISAGREEMENT = 1.0
# Of a position's states, with and without others to check them by.
_SCALE_ERROR, _LONE_SCALE_ERROR = 0.025, 0.06
_GAP_SHARE = 0.15  # of the way from the nearest state that a position did sample
_EVIDENCE_A_STRUCTURE = 10.0
_POOL_MM = 12.0
_UNSEEN_SHARE = 0.25  # of a mode's size: what it may move along a direction in which nothing can be seen
_BIAS = 0.02


def calibrated(reading: Reading, scan: SliceScan) -> np.ndarray:
    """The readings' precisions, scaled in each position by how well the halves of its slices agree."""
    squares = np.einsum("nk,nkl,nl->n", reading.disagreements, reading.precisions, reading.disagreements)
    usual = np.bincount(scan.position_of, squares) / scan.counts / reading.states.shape[1]
    excess = _DISAGREEMENT * usual[scan.position_of] * reading.misfits.clip(1)
    return reading.precisions / excess.clip(0.05)[:, None, None]


def shared_errors(
    states: np.ndarray, offset_variance: np.ndarray, scan: SliceScan, checked: bool
) -> np.ndarray:
    """The variance of each frame's depth that comes from its position's scale and offset: (frame,).

    checked: whether the rhythm or a trace ties each position to the others
    """
    from_exhale = states[:, 0] - np.percentile(states[:, 0], 10)
    return ((_SCALE_ERROR if checked else _LONE_SCALE_ERROR) * from_exhale) ** 2 + offset_variance[
        scan.position_of
    ]


def unsampled(motion_mm: np.ndarray, scan: SliceScan, sound: np.ndarray, evidence: np.ndarray, pooled: bool) -> np.ndarray:
    """The variance in mm^2 from states that positions never sampled: (frame,).

    motion_mm: each frame's state, scaled by the motion of each dimension, (frame, dimension)
    evidence: how much each position shows of breathing, summing to one
    pooled: whether what a position's two neighbours sampled counts for it too
    """
    gaps = [KDTree(motion_mm[p.frames[sound[p.frames]]]).query(motion_mm)[0] for p in scan.positions]
    if pooled:
        gaps = ndimage.minimum_filter1d(gaps, 3, axis=0)
    return _GAP_SHARE**2 * evidence @ np.square(gaps)


def mode_variances(modes: np.ndarray, equations: ModeEquations, sizes: np.ndarray) -> np.ndarray:
    """For each mode k and node, in mm^2: (mode, *nodes).

        var U_k = tr (c_k G + I / sigma_k^2)^-1 + (bias |U_k|)^2

    G is the images' structure around the node, which is weighed by how well the model fits there. Along a direction
    that it does not show, such as through a lone slice, the error is sigma_k, a share of the mode's `sizes` in mm.
    """
    nodes = equations.nodes
    around = separable.blurred(equations.structure.reshape(-1, 9).T.reshape(9, *nodes.shape), nodes, _POOL_MM)
    seen = (
        np.linalg.eigvalsh(around.reshape(3, 3, -1).T).clip(0)
        * _EVIDENCE_A_STRUCTURE
        / nodes.spacing.prod()
        * 16**3
    )
    unseen = (_UNSEEN_SHARE * sizes.clip(0.01))[:, None, None] ** 2
    variances = (1 / (seen + 1 / unseen)).sum(2) + _BIAS**2 * (modes**2).sum(2).T
    return variances.reshape(-1, *nodes.shape).astype(np.float32)
