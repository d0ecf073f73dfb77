"""Brightness that settles, as magnetisation nears its steady state, or that drifts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from respmotion.states.stillness import Stillness
from respmotion.values import SliceScan
from respmotion.values.arrays import as_type

_STEADY = 0.03  # a gain that stays this near to one is left alone
_TISSUE = 0.2  # of the brightest tissue; below it lie air and lung
_PIXELS = 400
_EVEN = 0.25  # the most that the log gains of a slice's pixels may spread between their quartiles
_FEWEST_POOLED = 21  # frames: a breath or more


def slice_gains(scan: SliceScan, views: Sequence[Stillness]) -> np.ndarray:
    """Each frame's brightness over its position's steady one, (frame,). Exactly one if the scan is steady.

    Breathing can brighten a whole slice, but not every slice for long. So a gain counts only as far as it is
    shared: by the slices around it in time, or, position by position, by those as far into their own turn.
    """
    ones = np.ones(len(scan))
    logs = scan.in_frame_order([_log_gains(view) for view in views])
    known = np.flatnonzero(np.isfinite(logs))
    if scan.modality == "CT" or len(known) < len(scan) / 2:
        return ones
    logs = np.interp(np.arange(len(scan)), known, logs[known])
    if scan.in_turn:
        by_sample = [np.median(logs[scan.sample_of == n]) for n in range(scan.counts.max())]
        shared = _running_median(np.array(by_sample), _FEWEST_POOLED)[scan.sample_of]
    else:
        shared = _running_median(logs, max(len(views), _FEWEST_POOLED))
    # The first frame has no others before it, so it must stand out from the scatter of single slices.
    scatter = 1.48 * np.median(abs(logs - shared))
    early = (scan.sample_of if scan.in_turn else np.arange(len(scan))) < _FEWEST_POOLED // 2
    return np.exp(shared) if (abs(shared) > _STEADY + 3 * scatter * early).any() else ones


def evened(scan: SliceScan, gains: np.ndarray) -> SliceScan:
    """With `gains` (frame,) divided out; the same scan if they are all one."""
    if (gains == 1).all():
        return scan
    positions = tuple(
        replace(p, images=as_type(p.images / gains[p.frames, None, None].astype(np.float32), p.images.dtype))
        for p in scan.positions
    )
    return replace(scan, positions=positions)


def _log_gains(view: Stillness) -> np.ndarray:
    """The median over the stiller half of the tissue, (sample,). NaN where those pixels do not agree."""
    rows = view.images.reshape(len(view.images), -1)
    mean = rows.mean(0)
    least = _TISSUE * np.percentile(mean, 99)
    tissue = np.flatnonzero(mean > least)
    if least <= 0 or not len(tissue):
        return np.full(len(rows), np.nan)
    still = tissue[np.argsort(view.deviation.ravel()[tissue] / mean[tissue])[: len(tissue) // 2 + 1]]
    logs = np.log(rows[:, still[:: len(still) // _PIXELS + 1]].clip(least / 10))
    ratios = np.sort(logs - np.sort(logs, axis=0)[len(logs) // 2], axis=1)
    low, middle, high = (ratios[:, ratios.shape[1] * quarter // 4] for quarter in (1, 2, 3))
    return np.where(high - low < _EVEN, middle, np.nan)


def _running_median(values: np.ndarray, width: int) -> np.ndarray:
    """It keeps a steady fall however steep, right from the start, where brightness settles."""
    half = width // 2
    padded = np.pad(np.pad(values, (0, half), "reflect"), (half, 0), "edge")
    return ndimage.median_filter(padded, 2 * half + 1)[half:-half]
