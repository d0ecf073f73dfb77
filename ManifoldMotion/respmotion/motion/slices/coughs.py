"""Coughs, and like movements that are over within a few seconds."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from respmotion.motion.slices.reading import Reading
from respmotion.states.chronology import Chronology
from respmotion.states.pace import slice_interval

_ABRUPT = 6.0  # times the usual jerk
_UNUSUAL = 5.0  # deviations of the lesser dimensions
_LEAST_JERK_MM, _LEAST_AWAY_MM = 1.0, 2.0
_JERK_FRAMES = 5
_PROMPT = 1.5  # times the usual interval; a longer one has lost slices
_CORRUPT = 6.0  # times the misfit of the slices around it
_ONE_COUGH_FRAMES = 12


class Cough(NamedTuple):
    frames: np.ndarray
    peak: int  # one of them
    mm: float  # its jerk, or else its distance from the usual path


def coughs_in(
    reading: Reading, states: np.ndarray, modes: np.ndarray, chronology: Chronology | None
) -> list[Cough]:
    """Each slice's own `reading` shows a jerk, which the rhythm has smoothed out of the fitted `states`.

    modes: of the state's dimensions in the organs that move most, (dimension, point, 3)
    """
    order = chronology.order if chronology else np.arange(len(states))
    if chronology and chronology.brisk:
        found, mm = _abrupt(reading.states[order], reading.misfits[order], modes, chronology.times)
    else:
        found, mm = _off_the_path(states[order], modes)
    turns = np.flatnonzero(found)
    runs = np.split(turns, np.flatnonzero(np.diff(turns) > _ONE_COUGH_FRAMES) + 1) if len(turns) else []
    return [
        Cough(order[run[0] : run[-1] + 1], int(order[peak]), round(float(mm[peak]), 2))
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
    tick = steps[steps > 0].min(initial=np.inf)  # of a coarse clock
    jerks[1:-1] *= np.maximum(steps[1:], steps[:-1]) < _PROMPT * max(slice_interval(times), tick)
    # One or two odd slices are corrupt, and no cough.
    lasting = ndimage.median_filter(misfits, _JERK_FRAMES).clip(1)
    jerks *= ~ndimage.binary_dilation(misfits > _CORRUPT * lasting)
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
