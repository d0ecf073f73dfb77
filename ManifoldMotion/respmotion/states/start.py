"""First guesses at each position's states, from which the alignment descends."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import linalg

from respmotion.manifold.cues import TimeCue
from respmotion.manifold.maps import Features
from respmotion.states.neighbours import NeighbourCue

_MEMORY = 0.6  # of the motion that is handed on, from one position to the next
_TALL = 10  # positions; fewer stay at the diaphragm, where their own depths are sound
_ALIKE = 0.7  # a correlation


def _whitened(values: np.ndarray) -> np.ndarray:
    """The nearest columns with unit covariance."""
    left, _, right = np.linalg.svd(values - values.mean(0), full_matrices=False)
    return left @ right * np.sqrt(len(values))


def _without(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    design = np.column_stack([known, np.ones(len(known))])
    return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]


def _handed_on(
    scores: Sequence[np.ndarray], cue: NeighbourCue, start: int, states: np.ndarray
) -> list[np.ndarray]:
    """From one position outwards, each read with the motion of the one before."""
    found = {start: states}
    for way in (range(start, len(scores)), range(start, -1, -1)):
        motion = np.zeros((states.shape[1], cue.trust.shape[1]))
        for before, p in pairwise(way):
            own = np.linalg.lstsq(found[before], scores[before], rcond=None)[0] @ cue.modes[before]
            # Earlier ones count too, since a position that is blank, or always met exhale, has nothing to hand on.
            motion = _MEMORY * motion + own / (1 / cue.trust[p] + 1 / cue.trust[before])
            found[p] = _whitened(scores[p] @ (cue.modes[p] @ motion.T))
    return [found[p] for p in range(len(scores))]


def _own_if_alike(own: np.ndarray, handed: np.ndarray) -> np.ndarray:
    """What passes through an axial slice follows the diaphragm, but may be turned over. The chest wall never is."""
    alike = np.mean(own * handed)
    return np.sign(alike) * own if abs(alike) > _ALIKE else handed


def first_states(
    features: Features,
    cue: NeighbourCue,
    depths: Sequence[np.ndarray],
    evidence: np.ndarray,
    dimensions: int,
    axial: bool,
) -> list[np.ndarray]:
    """For one stack. Depth alone will not do: the front of the chest rises while the diaphragm descends."""
    scores = [features.values[features.members[p], : cue.modes.shape[1]] for p in cue.members]
    start = int(evidence[cue.members].argmax())
    first = own = [_whitened(depths[p][:, None]) for p in cue.members]
    if not axial:
        first = _handed_on(scores, cue, start, own[start])
    elif len(own) >= _TALL:
        first = list(map(_own_if_alike, own, _handed_on(scores, cue, start, own[start])))
    if dimensions == 1:
        return first
    # The second dimension is the motion that is left in most positions, which the heartbeat is not.
    rests = [_without(s, known) for s, known in zip(scores, first)]
    roots = [
        np.linalg.qr(rest, "r") / (np.linalg.norm(rest) + 1e-9) @ modes * np.sqrt(trust)
        for rest, modes, trust in zip(rests, cue.modes, cue.trust)
    ]
    stacked = np.vstack(roots)
    pattern = np.linalg.eigh(stacked @ stacked.T)[1][:, -1] @ stacked
    second = [
        rest @ (modes @ (pattern * np.sqrt(trust))) for rest, modes, trust in zip(rests, cue.modes, cue.trust)
    ]
    both = [np.column_stack([a, _whitened(b[:, None])]) for a, b in zip(first, second)]
    return both if axial else _handed_on(scores, cue, start, both[start])


def next_dimension(features: Features, states: np.ndarray, time: TimeCue) -> np.ndarray:
    """Maps (position, 1, feature) to what is most predictable in time of all that the states do not explain."""
    products = (states[:, :, None] * states[:, None]).reshape(len(states), -1)
    known = np.column_stack([states, products, np.gradient(states[:, 0])])
    values = np.zeros_like(features.values[:, : features.measured])
    for members in features.members:
        offsets = features.values[members, features.measured : -1]
        values[members] = _without(
            features.values[members, : features.measured], np.hstack([known[members], offsets])
        )
    rest = Features(values, features.dataset_of, features.sound, features.nuisance)
    cue = TimeCue(rest, time.times)
    cue.listen(states[:, :1])  # at first, with the rhythm of breathing itself
    spread = linalg.block_diag(*(rest.covariances * rest.counts[:, None, None]))
    cost = cue.surprise(0) + (1e-3 * np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread))
    best = linalg.eigh(spread, cost, subset_by_index=[len(cost) - 1] * 2)[1].reshape(len(rest.members), 1, -1)
    guess = rest.states(best)
    return features.maps_for([_whitened(guess[members]) for members in features.members])
