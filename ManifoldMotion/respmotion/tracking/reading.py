"""What one slice says of the breathing state, and of where the patient lies.

With the exhale image I, the slice J, the modes U and their weights a(s), a reading minimises

    sum_x rho(J(x) - I(x - t + U(x - t) a(s)))  +  (s - expected)^2 / (2 variance)

over the state s. The patient's shift t is held, or is sought as well. rho is Cauchy's loss.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from respmotion.motion.running import RunningFit
from respmotion.tracking.views import Comparison, View

USUAL_INHALE = 2.8  # as a depth: exhale is 0, and the calibration's deviation 1
_DEPTHS = np.arange(-1.0, 9.1, 1.0)
_SHIFTS_MM = np.array(list(product((0.0, -8.0, 8.0), repeat=3)))  # Gauss-Newton reaches about half of a step
_SHIFT_DEVIATION_MM = 10.0  # of a shift that is sought
_STEPS, _STEPS_WITH_SHIFT = (4, 3), (8, 4)  # at the coarse level, and at the fine one
_LONGEST_STEP, _LONGEST_STEP_MM = 1.0, 4.0
# Cauchy's scale, in mean squared residuals. A smaller one discards the edges that the model has yet to learn.
_ROBUST = 16.0
# The errors of nearby pixels are far from independent, so each counts as this share of a measurement.
_WEIGHT_FOR_STATE, _WEIGHT_FOR_MODES = 0.02, 0.05


class Reading(NamedTuple):
    state: np.ndarray  # (dimension,)
    precision: np.ndarray  # (dimension, dimension): of the state, from the pixels alone
    shift: np.ndarray  # (3,): of the patient, at which the slice was compared
    further: np.ndarray  # (3,): how much further the slice would shift them
    further_covariance: np.ndarray  # (3, 3), in mm^2
    misfit: float  # RMS, in the image's units
    comparison: Comparison
    weights: np.ndarray  # (pixel,)

    @property
    def blind(self) -> bool:
        """Whether a shift has taken the slice's anatomy from outside all exhale images."""
        return not self.comparison.seen.any()


def weights_of(states: np.ndarray) -> np.ndarray:
    """One, the state, and the depth past a usual inhale, so that deep breaths may differ from scaled quiet ones."""
    depth = states[..., :1]
    parts = [np.ones_like(depth), states, (depth - USUAL_INHALE).clip(0)]
    return np.concatenate(parts, axis=-1).astype(np.float32)


def weight_slopes(state: np.ndarray) -> np.ndarray:
    """The derivative of `weights_of`: (dimension, mode)."""
    slopes = np.eye(len(state), len(state) + 2, 1, dtype=np.float32)
    slopes[0, -1] = state[0] > USUAL_INHALE
    return slopes


def read(
    fit: RunningFit,
    views: Sequence[View],
    image: np.ndarray,
    expected: np.ndarray,
    variance: np.ndarray,
    shift: np.ndarray,
    seek_shift: bool = False,
) -> Reading:
    """By a search and then Gauss-Newton steps from coarse to fine. With the fine view alone, nothing is searched.

    expected, variance: the prior of the state, (dimension,)
    shift: (3,), LPS mm
    """
    count = len(expected)
    prior = np.concatenate([expected, shift])
    prior_precision = np.concatenate([1 / variance, np.full(3, _SHIFT_DEVIATION_MM**-2)])
    longest = np.repeat([_LONGEST_STEP, _LONGEST_STEP_MM], [count, 3])
    free = slice(None) if seek_shift else slice(count)
    found = prior.copy()  # the state, then the shift
    for view, steps in zip(views, (_STEPS_WITH_SHIFT if seek_shift else _STEPS)[-len(views) :]):
        view.follow(found[count:])
        soft = view.softened(image)
        modes = (view.from_nodes @ fit.modes[view.nodes]).T.reshape(-1, 3, len(soft)).swapaxes(0, 1)
        if view is not views[-1]:
            found = _searched(view, soft, modes, found, seek_shift)
        for _ in range(steps):
            comparison = view.compare(soft, _displacements(modes, found[None]))
            residuals, slopes, seen = comparison.residuals[0], comparison.slopes[:, 0], comparison.seen[0]
            squares = residuals**2
            mean_square = squares @ seen / max(int(seen.sum()), 1) + 1e-20
            weights = seen / (mean_square + squares / _ROBUST)
            by_state = weight_slopes(found[:count]) @ np.einsum("cp,ckp->kp", slopes, modes)
            jacobian = np.vstack([by_state, -slopes])
            weighted = _WEIGHT_FOR_STATE * weights * jacobian
            precision = weighted @ jacobian.T
            normal = precision + np.diag(prior_precision)
            right_side = weighted @ residuals + prior_precision * (prior - found)
            step = np.zeros(len(found))
            step[free] = np.linalg.solve(normal[free, free], right_side[free])
            step = step.clip(-longest, longest)
            found = found + step
    # The last comparison, as it would be after the last step.
    residuals = residuals - step.astype(np.float32) @ jacobian
    covariance = np.linalg.inv(normal)
    return Reading(
        found[:count],
        precision[:count, :count],
        found[count:],
        (covariance @ (right_side - normal @ step))[count:],
        covariance[count:, count:],
        float(np.sqrt(mean_square)),
        Comparison(residuals, slopes, seen),
        weights,
    )


def _displacements(modes: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(3, candidate, pixel), from modes (3, mode, pixel) and rows of a state followed by a shift."""
    return weights_of(candidates[:, :-3]) @ modes - candidates[:, -3:].T[..., None].astype(np.float32)


def _searched(
    view: View, soft: np.ndarray, modes: np.ndarray, start: np.ndarray, seek_shift: bool
) -> np.ndarray:
    """The best of a few depths; or of a few shifts, and then of those depths."""

    def best(candidates: np.ndarray) -> np.ndarray:
        residuals, _, seen = view.compare(soft, _displacements(modes, candidates))
        return candidates[(((abs(residuals) * seen).sum(1) + 1e-3) / (seen.sum(1) + 1e-9)).argmin()]

    if seek_shift:
        start = best(start + np.pad(_SHIFTS_MM, ((0, 0), (len(start) - 3, 0))))
    depths = np.tile(start, (len(_DEPTHS), 1))
    depths[:, :-3] = 0
    depths[:, 0] = _DEPTHS
    return best(np.vstack([start, depths]))


def at_nodes(view: View, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """What the slice measures of the displacement that the model misses at the view's nodes.

    Gives the precision P, (node, 3, 3), and P times that displacement, (node, 3).
    """
    view.follow(reading.shift)
    slopes = reading.comparison.slopes.T
    weighted = slopes * (np.float32(_WEIGHT_FOR_MODES) * reading.weights)[:, None]
    precision = view.to_nodes @ (weighted[:, :, None] * slopes[:, None]).reshape(-1, 9)
    return precision.reshape(-1, 3, 3), view.to_nodes @ (weighted * reading.comparison.residuals[:, None])


def teach(fit: RunningFit, view: View, state: np.ndarray, precision: np.ndarray, missed: np.ndarray) -> None:
    """Adds what `at_nodes` gave to the normal equations."""
    weights = weights_of(state)
    modelled = (precision @ fit.at(view.nodes, weights)[..., None])[..., 0]
    fit.add(view.nodes, weights, precision, modelled + missed)
