"""Coughs, and like movements that are over within a few seconds."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from respmotion.motion.slices.reading import Reading
from respmotion.states.chronology import Chronology
from respmotion.states.pace import slice_interval

_ABRUPT, _LEAST_JERK_MM = 6.0, 1.0  # times the usual jerk
_JERK_FRAMES, _PROMPT = 5, 1.5  # the last times the usual interval
_UNUSUAL, _LEAST_AWAY_MM = 5.0, 2.0  # deviations
_ONE_COUGH_FRAMES = 12


class Cough(NamedTuple):
    frames: range
    peak: int  # one of them
    mm: float  # from the path of ordinary breathing


def coughs_in(reading: Reading, modes: np.ndarray, chronology: Chronology | None) -> list[Cough]:
    """`modes` are those of the state's dimensions in the organs that move most, (dimension, point, 3)."""
    states, misfits = reading.states, reading.misfits
    order = chronology.order if chronology else np.arange(len(states))
    if chronology and chronology.brisk:
        found, mm = _abrupt(states[order], misfits[order], modes, chronology.times)
    else:
        found, mm = _off_the_path(states[order], modes)
    turns = np.flatnonzero(found)
    runs = np.split(turns, np.flatnonzero(np.diff(turns) > _ONE_COUGH_FRAMES) + 1) if len(turns) else []
    return [
        Cough(range(order[run].min(), order[run].max() + 1), int(order[peak]), round(float(mm[peak]), 2))
        for run in runs
        if mm[peak := run[mm[run].argmax()]] > _LEAST_JERK_MM
    ]


def _abrupt(
    states: np.ndarray, misfits: np.ndarray, modes: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A breath runs smoothly, however deep. The jerk is a state's distance from the mean of its two neighbours.

    Less of it is needed where the model does not explain the slices, since a cough moves the body in its own way.
    """
    jerks = np.pad(rms_mm(np.diff(states, 2, axis=0) / 2, modes), 1)
    steps = np.diff(times)
    jerks[1:-1] *= np.maximum(steps[1:], steps[:-1]) < _PROMPT * slice_interval(times)
    # One odd slice is corrupt, and no cough.
    lasting = ndimage.median_filter(misfits, 3).clip(1)
    jerks *= ~ndimage.binary_dilation(misfits > _ABRUPT * lasting)
    pooled = np.sqrt(ndimage.uniform_filter1d(jerks**2, _JERK_FRAMES).clip(0))
    return pooled * np.sqrt(lasting) > _ABRUPT * np.median(pooled), jerks


def _off_the_path(states: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For slices too far apart in time to show a jerk: where the lesser dimensions are far from their usual."""
    depth, lesser = states[:, 0], states[:, 1:] - np.median(states[:, 1:], axis=0)
    deviations, away = np.percentile(abs(lesser), 68, axis=0) + 1e-9, rms_mm(lesser, modes[1:])
    # A sigh leaves the usual path too, but only in proportion to its depth.
    deeper = ((depth - np.percentile(depth, 10)) / (np.ptp(np.percentile(depth, [10, 80])) + 1e-9)).clip(1)
    unusual = np.linalg.norm(lesser / deviations, axis=1) > _UNUSUAL * deeper
    return unusual & (away > _LEAST_AWAY_MM * deeper), away


def rms_mm(weights: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """(frame, mode) and (mode, point, 3) give each frame's RMS displacement."""
    return np.sqrt((np.tensordot(weights, modes, 1) ** 2).sum(2).mean(1))
