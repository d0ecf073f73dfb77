"""Anatomy runs on from one position to the next, so breathing changes their pictures alike."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from respmotion.states.features import binned_plane
from respmotion.values import SlicePosition, SliceScan, separable

_OPPOSED = -0.3  # a likeness under which one position breathes in while the other breathes out
_BLUR_MM = 6.0
_CLEARLY = 0.7  # a correlation
# Of the evidence: at the sides and front of the chest, ribs rise as the diaphragm descends.
_MOST_DISSENT = 0.25
_HARDLY = 0.15
_SAME_CHANGE = 0.6  # a cosine
_SAME_ANATOMY = 0.6  # correlation of the mean images


def likeness_to_next(
    scan: SliceScan, images: Sequence[np.ndarray], depths: Sequence[np.ndarray]
) -> np.ndarray:
    """For each position, the cosine between its change with depth and that of the next one in its stack.

    images: of each position, binned, (sample, row, column)
    depths: of each position's samples, on any scale
    Returns (position,), with NaN where there is no next position that shows the same anatomy.
    """
    means, changes = zip(*map(_mean_and_change, scan.positions, images, depths))
    likeness = np.full(len(images), np.nan)
    for p in (p for stack in scan.stacks for p in stack.members[:-1]):
        if cosine(means[p], means[p + 1]) >= _SAME_ANATOMY:
            likeness[p] = cosine(changes[p], changes[p + 1])
    return likeness


def in_step(
    scan: SliceScan, images: Sequence[np.ndarray], depths: Sequence[np.ndarray], evidence: np.ndarray
) -> list[np.ndarray]:
    """`depths`, turned over where they run against their neighbours', as where ribs rise and no diaphragm shows.

    Each run of positions that can be compared keeps the sign that most of its `evidence` has.
    """
    likeness = likeness_to_next(scan, images, depths)[:-1]
    signs = np.cumprod([1, *np.where(likeness < _OPPOSED, -1, 1)])
    run_of = np.cumsum([0, *~(abs(likeness) > -_OPPOSED)])
    signs *= np.where(np.bincount(run_of, signs * evidence) < 0, -1, 1)[run_of]
    return [sign * depth for sign, depth in zip(signs, depths)]


def read_by_neighbours(
    scan: SliceScan, images: Sequence[np.ndarray], depths: Sequence[np.ndarray], evidence: np.ndarray
) -> list[np.ndarray]:
    """Depths for methods that must pick each position's exhale image, which a heartbeat can hide from `depths`.

    From the position that shows breathing best outwards, each is read by how its neighbour's picture changes.
    """
    found = list(depths)
    for stack in scan.stacks:
        members = stack.members.tolist()
        best = int(np.argmax([evidence[p] * depths[p].var() for p in members]))
        for before, p in (*pairwise(members[best:]), *pairwise(members[best::-1])):
            change = _mean_and_change(scan.positions[before], images[before], found[before])[1]
            read = np.tensordot(images[p], change[0], 2).astype(float)
            # That is sound only if the two pictures then do change alike.
            if cosine(change, _mean_and_change(scan.positions[p], images[p], read)[1]) >= _SAME_CHANGE:
                found[p] = (read - read.mean()) * depths[p].std() / (read.std() or 1)
    return found


def opposed_positions(
    scan: SliceScan,
    images: Sequence[np.ndarray],
    depths: Sequence[np.ndarray],
    evidence: np.ndarray,
    signal: np.ndarray,
) -> list[int] | None:
    """Positions at which `signal` (frame,) breathes in while others breathe out. None if there is only one.

    There are two witnesses, and the alignment need not have obeyed either: the change in the next position's
    picture, and, where neighbours share no anatomy, the direction of each position's own `depths`.
    """
    if len(images) < 2:
        return None
    own = [signal[position.frames] for position in scan.positions]
    likeness = likeness_to_next(scan, images, own)
    if (likeness[:-1] > -_OPPOSED).all():
        return []
    opposed = likeness < _OPPOSED
    # A position that always met exhale, in a sweep in step with breathing, has no change to compare.
    moved = np.array([values.std() for values in own]) > _HARDLY * signal.std()
    opposed &= moved & np.roll(moved, -1)
    follows = np.array([cosine(a - a.mean(), b - b.mean()) for a, b in zip(own, depths)])
    minority = min(follows > _CLEARLY, follows < -_CLEARLY, key=lambda side: evidence[side].sum())
    if evidence[minority].sum() > _MOST_DISSENT:
        opposed |= minority
    return np.flatnonzero(opposed).tolist()


def _mean_and_change(
    position: SlicePosition, images: np.ndarray, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean image about its own mean, and how the image changes with depth; both blurred, (1, row, column)."""
    change = np.tensordot((depths - depths.mean()).astype(np.float32), images, 1)
    mean, change = separable.blurred(
        np.array([images.mean(0), change])[:, None], binned_plane(position), _BLUR_MM
    )
    return mean - mean.mean(), change


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a.ravel().astype(float), b.ravel().astype(float)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))
