"""What the patient did besides breathing, in millimetres."""

from typing import Any

import numpy as np

from respmotion.motion.slices.fit import SliceFit
from respmotion.states.postures import Postures

_LEAST_SHIFT_MM = 1.0
_AT_EXHALE = 20  # per cent of the frames
_UNUSUAL, _LEAST_COUGH_MM = 5.0, 2.0  # deviations
_ONE_COUGH_FRAMES = 12


def disturbances(fit: SliceFit, postures: Postures) -> dict[str, Any]:
    """For the report. Distances are those of the organs that move most, and vectors are LPS."""
    modes = fit.model.modes_at(fit.lively)
    return {
        "shifts": _shifts(fit, modes, postures),
        "creep_mm": _creep(fit, modes),
        "coughs": _coughs(fit, modes),
    }


def _shifts(fit: SliceFit, modes: np.ndarray, postures: Postures) -> list[dict[str, Any]]:
    # A mode points from the frame back to the reference, against the way that the patient went.
    places = np.vstack([np.zeros(3), -modes[fit.terms.shifts].mean(1)])[postures.of_frame]
    moves = [(frame, places[frame] - places[frame - 1]) for frame in postures.moves.tolist()]
    return [
        {"frame": frame, "mm": move.astype(float).round(2).tolist()}
        for frame, move in moves
        if np.linalg.norm(move) >= _LEAST_SHIFT_MM
    ]


def _creep(fit: SliceFit, modes: np.ndarray) -> float | None:
    """The furthest that the place at exhale drifts from its start. None if no place is seen twice."""
    weights, terms = fit.model.weights, fit.terms
    slow = weights[:, terms.slow]
    if not slow.size:
        return None
    breathing = weights[:, terms.breathing]
    design = np.column_stack([np.ones(len(slow)), slow])
    # Deeper breathing also moves the mean, so the level is taken from the exhales of each part of the scan.
    parts = np.array_split(np.arange(len(slow)), 2 * design.shape[1])
    exhales = np.concatenate(
        [own[weights[own, 0] <= np.percentile(weights[own, 0], _AT_EXHALE)] for own in parts]
    )
    level = design @ np.linalg.lstsq(design[exhales], breathing[exhales], rcond=None)[0]
    drift = np.hstack([level, slow])
    return round(float(_rms_mm(drift - drift[0], modes[: terms.slow.stop]).max()), 2)


def _coughs(fit: SliceFit, modes: np.ndarray) -> list[dict[str, Any]]:
    """Moments at which the body leaves the path of its usual breaths, and how far."""
    lesser = np.s_[1 : fit.terms.dimensions]
    states = fit.model.weights[:, lesser] - np.median(fit.model.weights[:, lesser], axis=0)
    deviations = np.percentile(abs(states), 68, axis=0) + 1e-9
    away = _rms_mm(states, modes[lesser])
    frames = np.flatnonzero(
        (np.linalg.norm(states / deviations, axis=1) > _UNUSUAL) & (away > _LEAST_COUGH_MM)
    )
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > _ONE_COUGH_FRAMES) + 1) if len(frames) else []
    return [{"frame": int(run[away[run].argmax()]), "mm": round(float(away[run].max()), 2)} for run in runs]


def _rms_mm(weights: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """(frame, mode) and (mode, point, 3) give each frame's RMS displacement."""
    return np.sqrt((np.tensordot(weights, modes, 1) ** 2).sum(2).mean(1))
