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
_CORONAL = 0.7  # a cosine
_FEWEST_FOR_A_TREND, _TREND_REACH = 5, 0.5  # positions, and a share of the stack


def evenly_deep(states: np.ndarray, scan: SliceScan, sound: np.ndarray) -> np.ndarray:
    """For a position-by-position scan: `states` with less of a trend in their depth from front to back.

    Neighbours are taken to move alike, but the diaphragm descends up to twice as far at the back as at the front.
    In coronal slices that would pass for breathing that deepens through the scan.
    """
    states = states.copy()
    for stack in scan.stacks:
        if abs(stack.grid.normal[1]) < _CORONAL or len(stack.members) < _FEWEST_FOR_A_TREND:
            continue
        frames = [scan.positions[p].frames for p in stack.members]
        rests, peaks = np.array([np.percentile(states[own[sound[own]], 0], [10, 90]) for own in frames]).T
        logs, places = np.log(peaks - rests + 1e-3), np.linspace(0, 1, len(frames))
        near = np.exp(-((np.subtract.outer(places, places) / _TREND_REACH) ** 2))
        trend = np.array([np.polyfit(places - x, logs, 1, w=w)[1] for x, w in zip(places, near)])
        for own, rest, by in zip(frames, rests, np.exp((trend.mean() - trend) / 2)):
            states[own, 0] = rest + by * (states[own, 0] - rest)
    return states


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
