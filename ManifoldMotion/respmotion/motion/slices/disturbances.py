"""What the patient did besides breathing, in millimetres."""

from typing import Any

import numpy as np

from respmotion.motion.slices.coughs import rms_mm
from respmotion.motion.slices.fit import SliceFit
from respmotion.states.postures import Postures

_AT_EXHALE = 20  # per cent of the frames
LEAST_CREEP_MM = 2.0  # the level of exhale wanders nearly as far
_FEWEST_EXHALES, _CLEARLY = 20, 4.0  # the creep must be that many standard errors


def disturbances(fit: SliceFit, postures: Postures) -> dict[str, Any]:
    """For the report. Distances are those of the organs that move most, and vectors are LPS."""
    return {
        "shifts": _shifts(postures),
        "creep_mm": _creep(fit, postures),
        "coughs": [{"frame": cough.peak, "mm": cough.mm} for cough in fit.coughs],
    }


def _shifts(postures: Postures) -> list[dict[str, Any]]:
    places = postures.shifts[postures.of_frame]
    moves = [(frame, places[frame] - places[frame - 1]) for frame in postures.moves.tolist()]
    return [{"frame": frame, "mm": move.astype(float).round(2).tolist()} for frame, move in moves]


def _creep(fit: SliceFit, postures: Postures) -> float | None:
    """The furthest that the place at exhale drifts from its start. None if the scan cannot tell."""
    weights, modes = fit.model.weights, fit.model.modes_at(fit.lively)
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
    creep = float(rms_mm(since, course).max())
    scatter = np.sqrt(((places - np.tensordot(design[exhales], course, 1)) ** 2).sum(2).mean())
    error = scatter * np.sqrt((since @ (solver @ solver.T) * since).sum(1).max())
    unclear = len(exhales) < _FEWEST_EXHALES or _CLEARLY * error > max(creep, LEAST_CREEP_MM)
    return None if unclear else round(creep, 2)
