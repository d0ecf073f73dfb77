"""Scans that would give a plausible picture of something that never was."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft

from respmotion.errors import InputError
from respmotion.manifold.distances import squared_distances
from respmotion.parallel import each
from respmotion.states.depth import SliceDepths
from respmotion.states.features import binned_plane
from respmotion.states.measuring import thinned
from respmotion.states.pace import sweep_period
from respmotion.states.pauses import PAUSED
from respmotion.states.stillness import stir
from respmotion.values import Grid, SliceScan, separable

_LEAST_ANATOMY = 0.3  # of the variance, in the mean image
_LEAST_BREATHING_MM = 0.7  # RMS; a heartbeat alone gives about 0.5
_MOST_GAIN = 0.15
_FROZEN = 0.15  # of the usual motion
_STEP, _VISIBLE, _MOST_CHANGED = 2.5, 0.06, 0.03  # deviations; of the range; of the pixels
_SHIFT_MM, _BETTER_SHIFTED = 4.0, 0.6


def screen(scan: SliceScan, first: SliceDepths) -> int | None:
    """For methods that have no model of a shift or of gain: it refuses those too.

    Gives the frame from which the picture has changed a little for good, if any.
    """
    if not can_be_screened(scan, first.images):
        return None
    looks = _Looks.of(scan, first.images)
    _require_breathing(scan, looks, first)
    if scan.in_turn:
        _require_in_line(scan, looks)
        _require_no_breath_hold(looks)
        return None
    if not (change := _lasting_change(looks)):
        return None
    frame, splits = change
    means = [(own[:n].mean(0), own[n:].mean(0)) for own, n in zip(looks.images, splits)]
    shift = np.median([_shift_between(*pair, plane) for pair, plane in zip(means, looks.planes)])
    gain = np.median(
        [abs(np.log((abs(before).mean() + 1e-20) / (abs(after).mean() + 1e-20))) for before, after in means]
    )
    if shift or gain > _MOST_GAIN:
        cause = f"the patient moved by {shift:.0f} mm" if shift else "the contrast changes"
        raise InputError(
            f"{cause} around frame {frame}; use only the slices before or after it, with --keep-frames"
        )
    return None if _is_a_pause(looks, splits) else frame


def screen_steadied(scan: SliceScan, first: SliceDepths, posture_of: np.ndarray) -> int | None:
    """Refuses only what no model can help. Gives the frame from which the picture has changed for good, if any.

    posture_of: (frame,); a difference between these is accounted for, and is no such change
    """
    if not can_be_screened(scan, first.images):
        return None
    looks = _Looks.of(scan, first.images)
    _require_breathing(scan, looks, first)
    if scan.in_turn:
        _require_no_breath_hold(looks)
        return None
    for images, frames in zip(looks.images, looks.frames) if posture_of.any() else ():
        mean = images.mean(0)
        for own in np.unique(posture_of[frames])[:, None] == posture_of[frames]:
            images[own] += mean - images[own].mean(0)
    change = _lasting_change(looks)
    return change[0] if change and not _is_a_pause(looks, change[1]) else None


def can_be_screened(scan: SliceScan, binned: Sequence[np.ndarray]) -> bool:
    return scan.counts.min() >= 6 and min(min(own.shape[1:]) for own in binned) >= 4


@dataclass(frozen=True)
class _Looks:
    """Some of each position's slices, spread over the scan and softened."""

    images: Sequence[np.ndarray]
    frames: Sequence[np.ndarray]
    planes: Sequence[Grid]

    @classmethod
    def of(cls, scan: SliceScan, binned: Sequence[np.ndarray]) -> "_Looks":
        samples = [thinned(np.arange(len(own)), 40) for own in binned]
        planes = [binned_plane(position) for position in scan.positions]
        images = each(
            lambda p: separable.blurred(binned[p][samples[p], None], planes[p], 2)[:, 0], range(len(binned))
        )
        return cls(images, [position.frames[own] for position, own in zip(scan.positions, samples)], planes)


def _require_breathing(scan: SliceScan, looks: _Looks, first: SliceDepths) -> None:
    if max(own.mean(0).var() / (own.var() or 1) for own in looks.images) < _LEAST_ANATOMY:
        raise InputError("the slices show no anatomy, only noise")
    usual = float(
        np.array([np.ptp(np.percentile(own, [10, 90])) / 2.5 for own in first.depths]) @ first.evidence
    )
    if usual < _LEAST_BREATHING_MM:
        cause = "as in a breath-hold"
        if (sweep := sweep_period(scan)) and sweep > 1:
            cause += f", or if a ventilator keeps exact step with the sweep of {sweep:.1f} s"
        raise InputError(f"the scan shows no breathing: organs move by {usual:.1f} mm, {cause}")


def _lasting_change(looks: _Looks) -> tuple[int, Sequence[int]] | None:
    """Its frame, and the first of each position's images after it."""
    shares, splits = zip(*each(_largest_change, looks.images))
    if np.median(shares) <= _MOST_CHANGED:
        return None
    return int(np.median([frames[n] for frames, n in zip(looks.frames, splits)])), splits


def _is_a_pause(looks: _Looks, splits: Sequence[int]) -> bool:
    """A breath that is held deeper than any other is unlike them all, yet nobody has moved."""
    stirs = np.median([list(map(stir, _either_side(*own))) for own in zip(looks.images, splits)], axis=0)
    return bool(stirs.min() < PAUSED * stirs.max())


def _either_side(images: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    """With a margin, since the true moment lies anywhere between the splits that were tried."""
    margin = min(len(images) // 12, split - 2, len(images) - split - 2)
    return images[: split - margin], images[split + margin :]


def _require_in_line(scan: SliceScan, looks: _Looks) -> None:
    for p, q in (pair for stack in scan.stacks for pair in pairwise(stack.members)):
        if shift := _shift_between(looks.images[p].mean(0), looks.images[q].mean(0), looks.planes[p]):
            raise InputError(
                f"positions {p} and {q} lie {shift:.0f} mm out of line: the patient moved between them"
            )


def _require_no_breath_hold(looks: _Looks) -> None:
    spread = np.array(list(map(stir, looks.images)))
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
    still, lively = sorted(_either_side(images, split), key=stir)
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
