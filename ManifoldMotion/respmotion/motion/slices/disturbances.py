"""What the patient did besides breathing, in millimetres."""

from typing import Any

import numpy as np

from respmotion.motion.slices.fit import SliceFit
from respmotion.states.postures import Postures

_AT_EXHALE = 20  # per cent of the frames
LEAST_CREEP_MM = 2.0  # the level of exhale wanders nearly as far
_FEWEST_EXHALES, _CLEARLY = 20, 4.0  # the creep must be that many standard errors
_UNUSUAL, _LEAST_COUGH_MM = 5.0, 2.0  # deviations
_ONE_COUGH_FRAMES = 12


def disturbances(fit: SliceFit, postures: Postures) -> dict[str, Any]:
    """For the report. Distances are those of the organs that move most, and vectors are LPS."""
    modes = fit.model.modes_at(fit.lively)
    return {
        "shifts": _shifts(postures),
        "creep_mm": _creep(fit, modes, postures),
        "coughs": _coughs(fit, modes),
    }


def _shifts(postures: Postures) -> list[dict[str, Any]]:
    places = postures.shifts[postures.of_frame]
    moves = [(frame, places[frame] - places[frame - 1]) for frame in postures.moves.tolist()]
    return [{"frame": frame, "mm": move.astype(float).round(2).tolist()} for frame, move in moves]


def _creep(fit: SliceFit, modes: np.ndarray, postures: Postures) -> float | None:
    """The furthest that the place at exhale drifts from its start. None if the scan cannot tell."""
    weights = fit.model.weights
    if not (slow := weights[:, fit.terms.slow]).size:
        return None
    design = np.column_stack([np.ones(len(slow)), slow])
    # Deeper breathing also moves the mean, so the level is taken from the exhales of each part of the scan.
    parts = np.array_split(np.arange(len(slow)), 2 * design.shape[1])
    exhales = np.concatenate(
        [own[weights[own, 0] <= np.percentile(weights[own, 0], _AT_EXHALE)] for own in parts]
    )
    # A mode points from the frame back to the reference, so adding a shift takes it out.
    places = np.tensordot(weights[exhales], modes, 1) + postures.shifts[postures.of_frame[exhales], None]
    solver = np.linalg.pinv(design[exhales])
    course = np.tensordot(solver, places, 1)
    since = design - design[0]
    creep = float(_rms_mm(since, course).max())
    scatter = np.sqrt(((places - np.tensordot(design[exhales], course, 1)) ** 2).sum(2).mean())
    error = scatter * np.sqrt((since @ (solver @ solver.T) * since).sum(1).max())
    unclear = len(exhales) < _FEWEST_EXHALES or _CLEARLY * error > max(creep, LEAST_CREEP_MM)
    return None if unclear else round(creep, 2)


def _coughs(fit: SliceFit, modes: np.ndarray) -> list[dict[str, Any]]:
    """Moments at which the body leaves the path of its usual breaths, and how far."""
    lesser = np.s_[1 : fit.terms.dimensions]
    states = fit.model.weights[:, lesser] - np.median(fit.model.weights[:, lesser], axis=0)
    deviations = np.percentile(abs(states), 68, axis=0) + 1e-9
    away = _rms_mm(states, modes[lesser])
    # A sigh leaves the usual path too, but only in proportion to its depth.
    depth = fit.model.weights[:, 0]
    deeper = ((depth - np.percentile(depth, 10)) / np.ptp(np.percentile(depth, [10, 80]))).clip(1)
    unusual = np.linalg.norm(states / deviations, axis=1) > _UNUSUAL * deeper
    frames = np.flatnonzero(unusual & (away > _LEAST_COUGH_MM * deeper))
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > _ONE_COUGH_FRAMES) + 1) if len(frames) else []
    return [{"frame": int(run[away[run].argmax()]), "mm": round(float(away[run].max()), 2)} for run in runs]


def _rms_mm(weights: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """(frame, mode) and (mode, point, 3) give each frame's RMS displacement."""
    return np.sqrt((np.tensordot(weights, modes, 1) ** 2).sum(2).mean(1))
