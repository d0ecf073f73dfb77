"""A position's states may grow while the modes around it shrink, and its slices fit as well as before.

Only the rhythm, the sameness of breathing over the scan, or a trace can tell which scale is right.
"""

import numpy as np

from respmotion.manifold.cues import ShapeCue, TimeCue, add_trace
from respmotion.manifold.maps import Costs, Features
from respmotion.states.chronology import Chronology
from respmotion.values import SliceScan

# Over the slices' spacing. The model has settled how neighbours compare, so they change alike.
_TIE_MM = 24000.0


def rescaled(
    states: np.ndarray,
    scan: SliceScan,
    sound: np.ndarray,
    chronology: Chronology | None,
    trace: np.ndarray | None,
) -> np.ndarray:
    """`states` (frame, dimension) under an affine map for each position, by the cues of the alignment."""
    count, dimensions = len(scan.positions), states.shape[1]
    mean = states[sound].mean(0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(states[sound].T, bias=True)) + 1e-6 * np.eye(dimensions))
    white = np.linalg.solve(root, (states - mean).T).T
    features = Features(white, scan.position_of, sound)
    centres = np.array([white[members].mean(0) for members in features.members])
    maps = np.concatenate([np.tile(np.eye(dimensions), (count, 1, 1)), centres[..., None]], axis=2)
    costs, equal = Costs.none(features, maps), np.ones(count)
    if chronology and len(np.unique(chronology.times)) > 8:
        order = chronology.order
        time = TimeCue(Features(white[order], scan.position_of[order], sound[order]), chronology.times)
        time.listen(white[order])
        time.add_to(costs)
    if trace is not None:
        add_trace(costs, white, trace, equal)
    ShapeCue(features, equal, sharp=True).add_to(costs, white)
    # Features are centred in each position, so a change of map is first turned into one of the states themselves.
    uncentred = np.tile(np.eye(dimensions + 1), (count, 1, 1))
    uncentred[:, -1, :-1] = -centres
    steps = np.diff(np.eye(count), axis=0)
    chain = _TIE_MM / scan.stacks[0].grid.spacing[0] * steps.T @ steps + np.eye(count)
    tie = np.einsum("pq,pca,qcb->paqb", chain, uncentred, uncentred)
    for k in range(dimensions):
        costs.matrix[:, k, :, :, k] += tie
        costs.vector[:, k] += np.einsum("paqb,qb->pa", tie, maps[:, k])
    return np.where(sound[:, None], features.states(costs.minimised(maps)) @ root.T + mean, states)
