"""Pauses in breathing. Beside a long one, ordinary breaths look unusual, and would pass for a shift or a drift."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from respmotion.states.stillness import Stillness, stir
from respmotion.values import SliceScan

PAUSED = 0.35  # of the usual `stir`; a pause still has its pulse
_WINDOW_FRAMES, _WINDOW_SWEEPS = 20, 6  # whichever is longer: about a breath, or enough samples of it
_FEWEST_WINDOWS = 6
_USUAL = 70  # a percentile of the windows, so over half of the scan may be a pause
_FEWEST_SAMPLES = 4


def while_breathing(
    scan: SliceScan, views: Sequence[Stillness]
) -> tuple[SliceScan, Sequence[Stillness], np.ndarray]:
    """The scan and its views without the pauses, and which of its frames are left, rising."""
    kept = ~_paused(scan, views)
    if kept.all() or min(kept[view.frames].sum() for view in views) < _FEWEST_SAMPLES:
        return scan, views, np.arange(len(scan))
    numbers, positions, left = np.cumsum(kept) - 1, [], []
    for position, view in zip(scan.positions, views):
        own = kept[position.frames]
        frames = numbers[position.frames[own]]
        positions.append(replace(position, images=position.images[own], frames=frames))
        left.append(Stillness.learned(view.grid, view.images[own], frames))
    times = scan.timing.times
    timing = replace(scan.timing, times=None if times is None else times[kept])
    return replace(scan, positions=tuple(positions), timing=timing), left, np.flatnonzero(kept)


def _paused(scan: SliceScan, views: Sequence[Stillness]) -> np.ndarray:
    """(frame,): in a window in which the pictures hardly vary, or right beside one."""
    paused = np.zeros(len(scan), bool)
    half = max(_WINDOW_FRAMES, _WINDOW_SWEEPS * len(views)) // 2
    starts = np.arange(0, len(scan) - 2 * half + 1, half)
    if scan.in_turn or len(starts) < _FEWEST_WINDOWS:
        return paused

    def liveliness(start: int) -> float:
        windows = (
            view.images[slice(*np.searchsorted(view.frames, [start, start + 2 * half]))] for view in views
        )
        return float(np.mean([stir(images) for images in windows if len(images)]))

    stirs = np.array([liveliness(start) for start in starts.tolist()])
    for start in starts[stirs < PAUSED * np.percentile(stirs, _USUAL)]:
        paused[max(start - half, 0) : start + 3 * half] = True
    return paused
