"""Fits the modes to the calibration's own pixels, which also show motion through the slices."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from respmotion.motion.running import RunningFit
from respmotion.progress import track
from respmotion.states.measuring import spread_out, thinned
from respmotion.states.postures import Postures
from respmotion.tracking.forecast import History
from respmotion.tracking.reading import Reading, at_nodes, read, teach
from respmotion.tracking.views import Views
from respmotion.values import SliceScan

_TAUGHT = 16  # slices a position
_PASSES = 4  # each sharpens the places where organs slide, by less than the one before
_KEEP_STATES = 0.01  # the variance of the alignment's states
_POOLED = 15  # slices, whose median shift is the patient's: about a breath or more
_LEAST_SHIFT_MM = 1.5  # less may be an error of the breathing model
_COMPARED = 12  # slices, to tell in which posture the breath-hold was taken


def refine(
    fit: RunningFit, views: Views, scan: SliceScan, history: History, postures: Postures
) -> tuple[np.ndarray, np.ndarray]:
    """Alternates between reading the slices and solving for the modes, which it changes in place.

    Gives each position's usual misfit (position, 2), and the patient's shift in each frame (frame, 3) in LPS mm.
    """
    shifts = _from_the_reference(fit, views, scan, history.states, postures)
    for _ in track(range(_PASSES), "Fitting the 3D motion"):
        fit.forget()
        shown, misfits = {}, []
        for p in range(len(scan.positions)):
            readings = _read_position(fit, views, scan, p, history, shifts)
            for frame, reading in readings.items():
                teach(fit, views[p][-1], reading.state, *at_nodes(views[p][-1], reading))
                shown[frame] = reading.shift + reading.further
            fit.sweeps += len(readings) / len(scan.positions)
            misfits.append(_usual_misfit(list(readings.values())))
        fit.solve()
        shifts = _pooled(shown, shifts)
    usual = np.array(misfits)
    return np.where(np.isnan(usual), np.nanmedian(usual, axis=0), usual), shifts


def _from_the_reference(
    fit: RunningFit, views: Views, scan: SliceScan, states: np.ndarray, postures: Postures
) -> np.ndarray:
    """Each frame's shift from the exhale images: a breath-hold may be from any of the postures.

    Within the planes, the constant mode already holds the breath-hold's offset from posture 0.
    """
    shifts, normal = postures.shifts[postures.of_frame], fit.nodes.normal
    if len(postures) == 1:
        return shifts
    variance = np.full(states.shape[1], _KEEP_STATES)

    def misfit(tried: np.ndarray) -> float:
        readings = []
        for frame in thinned(np.arange(len(scan)), _COMPARED):
            image, fine = (
                scan.slice_at(frame).voxels[0].astype(np.float32),
                views[scan.position_of[frame]][-1:],
            )
            readings.append(read(fit, fine, image, states[frame], variance, tried[frame]))
        return float(np.median([np.inf if reading.blind else reading.misfit for reading in readings]))

    return min((shifts - through * normal for through in postures.shifts @ normal), key=misfit)


def _read_position(
    fit: RunningFit, views: Views, scan: SliceScan, p: int, history: History, shifts: np.ndarray
) -> dict[int, Reading]:
    """Of a few frames with unlike states."""
    position, states = scan.positions[p], history.states
    usable = np.flatnonzero(history.sound[position.frames])
    if not len(usable):
        return {}
    samples = np.sort(usable[spread_out(states[position.frames[usable]], 0, _TAUGHT)])
    # A crossing slice is tied to the others more firmly by the model than by the alignment.
    variance = np.full(states.shape[1], 1 if position.stack else _KEEP_STATES)
    levels = views[p] if position.stack else views[p][-1:]
    readings = {
        frame: read(fit, levels, image, states[frame], variance, shifts[frame])
        for image, frame in zip(position.images[samples].astype(np.float32), position.frames[samples])
    }
    return {frame: reading for frame, reading in readings.items() if not reading.blind}


def _usual_misfit(readings: Sequence[Reading]) -> tuple[float, float]:
    """At exhale, and what a unit of depth adds."""
    if not readings:
        return np.nan, np.nan
    depths, misfits = np.array([(abs(reading.state[0]), reading.misfit) for reading in readings]).T
    slope = max(np.polyfit(depths, misfits, 1)[0] if np.ptp(depths) > 0.1 else 0, 0.15 * np.median(misfits))
    return max(np.median(misfits - slope * depths), 0.5 * misfits.min()), slope


def _pooled(shown: dict[int, np.ndarray], shifts: np.ndarray) -> np.ndarray:
    """Every frame's shift, from what some frames show. A running median keeps both a jump and a creep."""
    frames = sorted(shown)
    further = np.array([shown[frame] - shifts[frame] for frame in frames])
    medians = ndimage.median_filter(further, (_POOLED, 1), mode="mirror")
    if np.linalg.norm(np.ptp(medians, axis=0)) < _LEAST_SHIFT_MM:
        return shifts
    every = np.arange(len(shifts))
    return shifts + np.column_stack([np.interp(every, frames, along) for along in medians.T])
