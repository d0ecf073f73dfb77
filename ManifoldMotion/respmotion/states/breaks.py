"""The moment within one position's turn from which its images show other anatomy, in whatever direction it moved."""

from collections.abc import Sequence

import numpy as np

from respmotion.manifold.distances import squared_distances
from respmotion.states.stillness import Stillness

_AT_ONCE = 200  # images
_GAP = 2.4  # times an image's usual squared distance from its nearest other
# n images at one end may be the peak of a breath, so their gap must be 1 + _FEW / n^2 times wider.
_FEW = 10.5
_COUGH_FRAMES, _FEWEST_CALM = 8, 5
_RESTLESS = 2.2  # times the squared difference from one calm image to the next
_SAME = 1e-3  # of the usual squared distance
_USUAL_STEP, _INDEPENDENT = 4.0, 4  # times the scatter; and images, since breathing does not average out


def break_in(view: Stillness, neighbours: Sequence[Stillness | None]) -> int | None:
    """The first frame after the break, if there is one. `neighbours` are the positions on either side.

    Breathing comes back to where it was, so only a lasting change leaves no image after it like any before it.
    A shift through the slices can look much like breathing, but it also brings one neighbour nearer.
    """
    rows, nearness = (view.images / view.deviation).reshape(len(view.images), -1), _nearness(view, neighbours)
    best, frame = 1.0, None
    for start in range(0, max(len(rows) - _AT_ONCE // 2, 1), _AT_ONCE // 2):
        part = np.s_[start : start + _AT_ONCE]
        if (count := len(rows[part])) < 3:
            break
        before = np.arange(1, count)
        needed = _GAP * (1 + _FEW / np.minimum(before, count - before) ** 2)
        scores = _gaps(rows[part]) * (_steps(nearness[part]) / _USUAL_STEP).clip(1) / needed
        if scores.max() > best:
            best, frame = scores.max(), int(view.frames[start + 1 + scores.argmax()])
    return frame


def cough_beside(view: Stillness, cut: int) -> range:
    """The frames of a cough that begins or ends at the frame `cut`; none if both sides are about as calm."""
    split = np.searchsorted(view.frames, cut)
    sides = np.arange(split)[::-1], np.arange(split, len(view.frames))

    def unrest(samples: np.ndarray) -> float:
        return float(np.mean(np.diff(view.images[samples], axis=0) ** 2))

    for way, (near, calm) in zip((-1, 1), (sides, sides[::-1])):
        if len(near) < 2 or len(calm) < _FEWEST_CALM:
            continue
        if unrest(near[:_COUGH_FRAMES]) > _RESTLESS * unrest(calm):
            # Too few images beyond it may be its tail.
            count = len(near) if 0 < len(near) - _COUGH_FRAMES < _FEWEST_CALM else _COUGH_FRAMES
            return range(*sorted([cut, cut + way * count]))
    return range(0)


def _gaps(rows: np.ndarray) -> np.ndarray:
    """For each split, the least squared distance across it, over that from an image to its nearest other.

    That is the usual one, or the closest pair's own: on the flank of a sigh, images lie far apart anyway.
    """
    rows = rows - rows.mean(0)
    squared = squared_distances(rows, rows)
    # A scanner may repeat its images.
    nearest = np.where(squared > _SAME * np.median(squared), squared, np.inf).min(1)
    usual, gaps = np.median(nearest), []
    for split in range(1, len(rows)):
        across = squared[:split, split:]
        before, after = np.unravel_index(across.argmin(), across.shape)
        gaps.append(across[before, after] / max(usual, nearest[[before, split + after]].mean()))
    return np.array(gaps)


def _nearness(view: Stillness, neighbours: Sequence[Stillness | None]) -> np.ndarray:
    """For each image, the log of how much nearer it is to one neighbour than to the other, whatever the breath."""
    total = np.zeros(len(view.images))
    for sign, other in zip((1, -1), neighbours):
        if other:
            left = other.apart_from_breathing(view.images - other.images.mean(0))
            total += sign * np.log((left**2).mean(1) + 1e-12)
    return total


def _steps(values: np.ndarray) -> np.ndarray:
    """For each split, how far the mean of `values` steps there, over their scatter on either side."""
    count, values = len(values), values - values.mean()
    before = np.arange(1, count)
    balance = before * (count - before) / count
    steps = abs(values.cumsum()[:-1]) / balance
    scatter = np.sqrt((values.var() - steps**2 * balance / count).clip(1e-6))
    return steps / scatter * np.sqrt(balance.clip(0, _INDEPENDENT) / _INDEPENDENT)
