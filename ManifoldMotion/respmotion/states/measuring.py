"""What each slice shows, as a few numbers that are nearly linear in the breathing state."""

from dataclasses import dataclass

import numpy as np

from respmotion.manifold.distances import squared_distances
from respmotion.registration.modes import (
    ModeReader,
    averaged,
    principal_modes,
    register_slices,
    softened,
    structure,
)
from respmotion.values import SlicePosition
from respmotion.values.slice_motion import SliceMotion

_REGISTERED = 12
_AVERAGED = 24
_FEWEST_AT_HOME = 7  # one more than there are modes
_LOOKS = 3
_STEPS = 2
_AT_ONCE = 50
_SAMPLES_A_FEATURE = 3
_LEFT_BY_A_SIGH = 0.35
_OUTLYING = 6.0  # times the upper quartile of a squared distance


@dataclass(frozen=True)
class Measured:
    motion: SliceMotion
    scores: np.ndarray  # (sample, mode), in mm
    features: np.ndarray  # the scores, then change that is not motion in the plane, in mm of as much effect
    sound: np.ndarray  # False for a corrupt slice
    visibility: np.ndarray  # (2, *nodes)
    registered: np.ndarray  # the samples that the modes were learned from


def spread_out(points: np.ndarray, first: int, count: int) -> np.ndarray:
    """Each next point is the furthest from those before."""
    chosen, apart = [first], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        apart = np.minimum(apart, ((points - points[chosen[-1]]) ** 2).sum(1))
        apart[chosen] = -1
        chosen.append(int(apart.argmax()))
    return np.array(chosen)


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def principal_scores(rows: np.ndarray, usual: np.ndarray, count: int) -> np.ndarray:
    """Of every row, along the main directions of the usual ones."""
    sample = rows[thinned(np.flatnonzero(usual), 150)]
    sample -= (mean := sample.mean(0))
    values, vectors = np.linalg.eigh((sample @ sample.T).astype(float))
    main = (vectors / np.sqrt(values.clip(1e-6 * values[-1] + 1e-20)))[:, ::-1][:, :count]
    directions = np.pad(main.T, ((0, count - main.shape[1]), (0, 0))).astype(np.float32) @ sample
    return (rows @ directions.T - directions @ mean).astype(float)


def measure(position: SlicePosition, postures: np.ndarray | None = None) -> Measured:
    """`postures` is (sample,). Motion is learned in the commonest, so that a shift uses up no mode."""
    plane, images = position.plane, position.images
    postures = np.zeros(len(images), int) if postures is None else postures
    parts = [slice(start, start + _AT_ONCE) for start in range(0, len(images), _AT_ONCE)]
    soft = np.concatenate([softened(images[part], plane)[0] for part in parts])
    rows = soft.reshape(len(soft), -1)
    lonely, strange = _unlike_the_others(rows)
    home = postures == np.bincount(postures).argmax()
    if np.count_nonzero(home & ~strange) < _FEWEST_AT_HOME:
        home[:] = True
    places, usable = principal_scores(rows, home & ~strange, 4), np.flatnonzero(home & ~strange)
    middle = abs(places[usable, 0] - np.percentile(places[usable, 0], [5, 95]).mean()).argmin()
    # One is left over, so that the model can be tried on a slice that it has not seen.
    chosen = usable[spread_out(places[usable], int(middle), min(_REGISTERED + 1, max(len(usable) - 1, 2)))]
    reference = images[chosen[0]].astype(np.float32)
    fields, nodes = register_slices(images[chosen[1:]], reference, plane)
    visibility = structure(reference, plane, nodes)
    modes, known = principal_modes(np.concatenate([0 * fields[:1], fields]), visibility)
    motion = averaged(SliceMotion(plane, reference, modes), images[chosen], known)
    starts, reader = known[squared_distances(places, places[chosen]).argmin(1)], ModeReader(motion)
    scores, misses = map(np.concatenate, zip(*(reader(soft[part], starts[part], _STEPS) for part in parts)))
    if strange.any():
        scores[strange], misses[strange] = reader(soft[strange], scores[strange], 4 * _STEPS)
    if np.ptp(postures):
        for own in np.unique(postures)[:, None] == postures:
            misses[own] -= np.median(misses[own], axis=0)
    # A sigh is like no other slice either, but motion explains it.
    unexplained = np.einsum("nx,nx->n", misses, misses)
    moved = ((rows - rows[chosen[0]]) ** 2).sum(1)
    # Capped, or many corrupt slices would excuse each other.
    usual = min(np.percentile(unexplained, 75), _OUTLYING / 2 * np.percentile(unexplained[~strange], 75))
    sound = ~lonely | (unexplained <= np.maximum(_OUTLYING * usual, _LEFT_BY_A_SIGH * moved))
    kept = thinned(np.flatnonzero(sound & home), _AVERAGED)
    motion = averaged(motion, images[kept], scores[kept])
    looks = principal_scores(misses, sound, _LOOKS) / (np.sqrt(visibility.mean() * rows.shape[1]) or 1)
    features = _limited(np.hstack([scores, looks]), sound)
    return Measured(motion, scores, features, sound, structure(motion.template, plane, nodes), chosen)


def _unlike_the_others(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slices unusually far from their nearest other, and those even further than breathing takes slices apart."""
    others = thinned(np.arange(len(rows)), 150)
    squared = squared_distances(rows, rows[others])
    usual = np.median(squared)
    squared[others, np.arange(len(others))] = np.inf
    # The second nearest, so that two slices with the same fault do not vouch for each other.
    nearest = np.sort(squared, axis=1)[:, min(1, len(others) - 2)]
    lonely = nearest > _OUTLYING / 2 * np.percentile(nearest, 75)
    return lonely, lonely & (nearest > usual)


def _limited(features: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """To as many directions as the samples can support."""
    centred = features - features[sound].mean(0)
    directions = np.linalg.svd(centred[sound], full_matrices=False)[2][
        : max(sound.sum() // _SAMPLES_A_FEATURE, 2)
    ]
    return centred @ directions.T @ directions
