"""Scans that would give a plausible picture of something that never was."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import fft

from respmotion.errors import InputError
from respmotion.manifold.distances import squared_distances
from respmotion.parallel import each
from respmotion.states.depth import SliceDepths
from respmotion.states.features import binned_plane
from respmotion.states.measuring import thinned
from respmotion.values import Grid, SliceScan, separable

_LEAST_ANATOMY = 0.3  # of the variance, in the mean image
_LEAST_BREATHING_MM = 0.7  # RMS; a heartbeat alone gives about 0.5
_MOST_GAIN = 0.15
_FROZEN, _PAUSED = 0.15, 0.35  # of the usual motion; a pause in a cine still has its pulse
_STEP, _VISIBLE, _MOST_CHANGED = 2.5, 0.06, 0.03  # deviations; of the range; of the pixels
_SHIFT_MM, _BETTER_SHIFTED = 4.0, 0.6


def screen(scan: SliceScan, first: SliceDepths) -> int | None:
    """Refuses what cannot be sorted. Gives the frame from which the picture has changed a little for good, if any."""
    images = first.images
    if scan.counts.min() < 6 or min(min(own.shape[1:]) for own in images) < 4:
        return None
    samples = [thinned(np.arange(len(own)), 40) for own in images]
    planes = [binned_plane(position) for position in scan.positions]
    soft = each(
        lambda p: separable.blurred(images[p][samples[p], None], planes[p], 2)[:, 0], range(len(images))
    )
    if max(own.mean(0).var() / (own.var() or 1) for own in soft) < _LEAST_ANATOMY:
        raise InputError("the slices show no anatomy, only noise")
    usual = float(
        np.array([np.ptp(np.percentile(own, [10, 90])) / 2.5 for own in first.depths]) @ first.evidence
    )
    if usual < _LEAST_BREATHING_MM:
        raise InputError(f"the scan shows no breathing: organs move by {usual:.1f} mm, as in a breath-hold")
    if np.count_nonzero(np.diff(scan.position_of)) < len(scan) / 4 and len(images) > 1:
        _screen_in_turn(scan, soft, planes)
        return None
    shares, splits = zip(*each(_largest_change, soft))
    if np.median(shares) <= _MOST_CHANGED:
        return None
    frame = int(np.median([p.frames[own[n]] for p, own, n in zip(scan.positions, samples, splits)]))
    means = [(own[:n].mean(0), own[n:].mean(0)) for own, n in zip(soft, splits)]
    shift = np.median([_shift_between(*pair, plane) for pair, plane in zip(means, planes)])
    gain = np.median(
        [abs(np.log((abs(before).mean() + 1e-20) / (abs(after).mean() + 1e-20))) for before, after in means]
    )
    if shift or gain > _MOST_GAIN:
        cause = f"the patient moved by {shift:.0f} mm" if shift else "the contrast changes"
        raise InputError(f"{cause} around frame {frame}; use only the slices before or after it")
    # A breath that is held deeper than any other is unlike them all, yet nobody has moved.
    stirs = np.median([list(map(_stir, _either_side(own, n))) for own, n in zip(soft, splits)], axis=0)
    return None if stirs.min() < _PAUSED * stirs.max() else frame


def _either_side(images: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    """With a margin, since the true moment lies anywhere between the splits that were tried."""
    margin = min(len(images) // 12, split - 2, len(images) - split - 2)
    return images[: split - margin], images[split + margin :]


def _stir(images: np.ndarray) -> float:
    """How much the picture varies beyond noise, which is all that a still one has."""
    return float(np.ptp(np.percentile(images.std(0), [50, 99])))


def _screen_in_turn(scan: SliceScan, images: Sequence[np.ndarray], planes: Sequence[Grid]) -> None:
    """A scan that finishes each position before the next."""
    for p, q in (pair for stack in scan.stacks for pair in pairwise(stack.members)):
        if shift := _shift_between(images[p].mean(0), images[q].mean(0), planes[p]):
            raise InputError(
                f"positions {p} and {q} lie {shift:.0f} mm out of line: the patient moved between them"
            )
    spread = np.array(list(map(_stir, images)))
    moving = np.flatnonzero(spread >= np.median(spread) / 2)
    for p in range(moving[0], moving[-1]):
        if spread[p] < _FROZEN * np.median(spread):
            raise InputError(
                f"the patient held their breath while position {p} was imaged, so its motion is unknown"
            )


def _largest_change(images: np.ndarray) -> tuple[float, int]:
    """The share of pixels that differ before and after by far more than breathing changes them, and when."""
    least, count = _VISIBLE * np.ptp(np.percentile(images.mean(0), [1, 99])), len(images)

    def changed(split: int) -> np.ndarray:
        before, after = images[:split], images[split:]
        spread = np.sqrt((split * before.var(0) + (count - split) * after.var(0)) / (count - 2))
        return abs(before.mean(0) - after.mean(0)) > np.maximum(_STEP * spread, least)

    splits = np.unique(np.linspace(0.15 * count, 0.85 * count, 8).round().clip(2, count - 2).astype(int))
    split = int(max(splits, key=lambda split: (changed(split).mean(), split)))
    return float(np.mean(changed(split) & _in_every_state(images, split))), split


def _in_every_state(images: np.ndarray, split: int) -> np.ndarray:
    """The pixels whose change remains when each image of the stiller part is set beside its closest in the other.

    A pause differs from the breathing around it too, but some of that breathing looks just the same.
    """
    still, lively = sorted(_either_side(images, split), key=_stir)
    closest = squared_distances(still.reshape(len(still), -1), lively.reshape(len(lively), -1)).argmin(1)
    return abs(np.median(still - lively[closest], axis=0)) > abs(still.mean(0) - lively.mean(0)) / 2


def _shift_between(first: np.ndarray, second: np.ndarray, plane: Grid) -> float:
    """In mm, if their edges fit much better when shifted as a whole; else zero."""
    first, second = (np.hypot(*np.gradient(image)) for image in (first, second))
    first, second = ((edges - edges.mean()) / (edges.std() or 1) for edges in (first, second))
    fits = fft.irfft2(fft.rfft2(first) * fft.rfft2(second).conj(), first.shape) / first.size
    half = np.array(first.shape) // 2
    shift = np.linalg.norm(
        ((np.unravel_index(fits.argmax(), fits.shape) + half) % first.shape - half) * plane.spacing[1:]
    )
    return float(
        shift
        * (shift >= _SHIFT_MM and fits.max() > 0.7 and 1 - fits.max() < _BETTER_SHIFTED * (1 - fits[0, 0]))
    )
