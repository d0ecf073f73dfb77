"""Why a position's bound is as wide as it is."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from respmotion.tracking.bounds import typical_squares
from respmotion.tracking.joint import JointTracker
from respmotion.tracking.reading import USUAL_INHALE, weights_of
from respmotion.values.motion import BOUND_OVER_RMS, Uncertainty


class Cause(Enum):
    PREDICTION = auto()
    MISFIT = auto()
    SHIFT = auto()
    STATE = auto()
    DEPTH = auto()
    THROUGH_THE_SLICES = auto()
    PLACE = auto()


def variances_by_cause(tracker: JointTracker, at_exhale: np.ndarray, latency: float) -> dict[Cause, float]:
    """The parts, in mm^2, of the variance behind the bound of one point (3,) after the newest slice."""
    motion, state = tracker.motion(), tracker.history.states[-1]
    now, bound = tracker.locate(at_exhale)
    total = (bound[0] / BOUND_OVER_RMS) ** 2
    predicted = (tracker.locate(at_exhale, latency).bounds_mm[0] / BOUND_OVER_RMS) ** 2
    assert motion.uncertainty is not None
    known = motion.uncertainty

    def of_modes(weights: np.ndarray) -> float:
        alone = Uncertainty(0 * known.weights, known.modes, 0 * known.unmodelled)
        bounds = replace(motion, weights=weights[None], uncertainty=alone).bounds(now)
        return float(bounds[0, 0] / BOUND_OVER_RMS) ** 2

    weights, usual = weights_of(state), weights_of(state * USUAL_INHALE / max(state[0], USUAL_INHALE))
    at_this_depth, at_usual_depth = of_modes(weights), of_modes(usual)
    through = tracker.unseen**2 * float(typical_squares(tracker.fit)[1:] @ usual[1:] ** 2)
    return {
        Cause.PREDICTION: predicted - total,
        Cause.MISFIT: known.unmodelled[0] - tracker.shift.variance,
        Cause.SHIFT: tracker.shift.variance,
        Cause.STATE: total - at_this_depth - known.unmodelled[0],
        Cause.DEPTH: at_this_depth - at_usual_depth,
        Cause.THROUGH_THE_SLICES: through,
        Cause.PLACE: at_usual_depth - through,
    }
