"""Whether the start of a scan holds enough breathing to calibrate on. In a pause, the heartbeat would pass for it."""

import math

import numpy as np
from scipy import ndimage

from respmotion.errors import InputError
from respmotion.states.depth import SliceDepths, slice_depths
from respmotion.values import SliceScan

_USUAL_SWEEPS = 10
_FEWEST_SWINGS = 3  # then one of them runs all the way from exhale to inhale, or back
_WANTED_SWINGS = 6  # three breaths
_LEAST_SWING_MM = 1.5
_UNMISTAKABLE_MM = 5.0  # one breath is enough if it is this deep
_LEAST_SWING_SHARE = 0.2  # of the whole range, so that ordinary breaths still count beside a sigh
_SMOOTHING_S = 0.35  # leaves a tenth of a heartbeat, and most of a breath
_UNTIMED_STEP_S = 0.25
_GROWTH = 1.2


def require_breaths(scan: SliceScan, first: SliceDepths) -> None:
    if _swings(scan, first) < _FEWEST_SWINGS and _swings(scan, first, _UNMISTAKABLE_MM) < 2:
        raise InputError(
            f"the calibration's {len(scan)} slices show no breathing in and out, only a pause or part of a "
            "breath; calibrate on more of them"
        )


def calibration_length(scan: SliceScan) -> int:
    """Ten sweeps, and more until they hold three breaths. A short scan keeps half of its slices to be tracked."""
    length = 1 + max(int(position.frames[:_USUAL_SWEEPS][-1]) for position in scan.positions)
    while (longer := math.ceil(_GROWTH * length)) < len(scan):
        start = scan.first(length)
        wanted = _WANTED_SWINGS if longer <= len(scan) / 2 else _FEWEST_SWINGS
        if _swings(start, slice_depths(start)) >= wanted:
            break
        length = longer
    return length


def _swings(scan: SliceScan, first: SliceDepths, least_mm: float = _LEAST_SWING_MM) -> int:
    """How many times the depth clearly rises or falls."""
    times = scan.timing.slice_times
    step = _UNTIMED_STEP_S if times is None else max(float(np.median(np.diff(times))), 0.01)
    shows = first.evidence >= 0.1 * first.evidence.max()
    depths = scan.in_frame_order(list(first.depths))[shows[scan.position_of]]
    # Without times, the slices of a sweep are in no known order, and smoothing would mix unlike depths.
    if times is not None or len(scan.positions) == 1:
        depths = ndimage.gaussian_filter1d(depths, _SMOOTHING_S / step * shows.mean(), mode="nearest")
    least = max(least_mm, _LEAST_SWING_SHARE * np.ptp(depths))
    count, heading, low, high = 0, 0, depths[0], depths[0]
    for depth in depths:
        low, high = min(low, depth), max(high, depth)
        turned = (
            1 if heading <= 0 and depth - low > least else -1 if heading >= 0 and high - depth > least else 0
        )
        if turned:
            count, heading, low, high = count + 1, turned, depth, depth
    return count
