"""Each slice's breathing state, as the 3D model reads it."""

from typing import NamedTuple

import numpy as np

from respmotion.motion.slices.terms import Terms
from respmotion.motion.slices.views import Comparison, View

_AT_ONCE = 64
_NEIGHBOURS = (-3, -2, -1, 1, 2, 3)
_FREEDOM = 5  # of Student's t, so that a cough or a lost slice does not hold a state to the rhythm
_FRAMES_A_COEFFICIENT = 5


class Reading(NamedTuple):
    """Of some frames, from their own slices alone."""

    states: np.ndarray  # (frame, dimension)
    precisions: np.ndarray  # (frame, dimension, dimension)
    disagreements: np.ndarray  # (frame, dimension): half the difference between two halves of a slice
    misfits: np.ndarray  # (frame,): the mean squared residual, over the usual one of that position


def read_states(view: View, modes: np.ndarray, terms: Terms, states: np.ndarray, worth: float) -> Reading:
    """One Gauss-Newton step from `states` (sample, dimension), for all the slices of a position.

    worth: of a pixel, as a share of an independent measurement
    """
    readings = (_read(view, modes, terms, states[part], part, worth) for part in _parts(len(states)))
    found = Reading(*map(np.concatenate, zip(*readings)))
    return found._replace(misfits=found.misfits / (np.median(found.misfits) + 1e-20))


def read_across(view: View, modes: np.ndarray, terms: Terms, states: np.ndarray) -> np.ndarray:
    """How far the whole body seems to lie along the normal in each slice, in mm, whatever its state: (sample,)."""
    found = []
    for part in _parts(len(states)):
        seen, weights, jacobian = _linearised(view, modes, terms, states[part], part)
        shifting = seen.slopes.swapaxes(0, 1) / view.reference.grid.spacing[:, None].astype(np.float32)
        jacobian = np.concatenate([shifting, jacobian], axis=1)
        weighted = jacobian * weights[:, None]
        normal = weighted @ jacobian.swapaxes(1, 2) + 1e-3 * np.eye(jacobian.shape[1])
        found.append(np.linalg.solve(normal, weighted @ seen.residuals[..., None])[:, 0, 0])
    return np.concatenate(found)


def _parts(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // _AT_ONCE))


def _linearised(
    view: View, modes: np.ndarray, terms: Terms, states: np.ndarray, samples: np.ndarray
) -> tuple[Comparison, np.ndarray, np.ndarray]:
    """With the pixels' weights (slice, pixel), and their slopes by the state (slice, dimension, pixel)."""
    seen = view.compare(modes, terms.weights(states, view.frames[samples]), samples)
    jacobian = terms.slopes(states) @ np.einsum("cnp,ckp->nkp", seen.slopes, seen.modes[:, terms.breathing])
    return seen, view.weighed(seen.residuals)[0], jacobian


def _read(
    view: View, modes: np.ndarray, terms: Terms, states: np.ndarray, samples: np.ndarray, worth: float
) -> Reading:
    seen, weights, jacobian = _linearised(view, modes, terms, states, samples)
    weighted = jacobian * (np.float32(worth) * weights)[:, None]
    precisions = (weighted @ jacobian.swapaxes(1, 2)).astype(float)
    damped = precisions + np.eye(states.shape[1])
    step = np.linalg.solve(damped, weighted @ seen.residuals[..., None]).clip(-1, 1).astype(np.float32)
    left = seen.residuals - (step.swapaxes(1, 2) @ jacobian)[:, 0]
    opposed = left * np.where(view.black, np.float32(1), np.float32(-1))
    disagreements = np.linalg.solve(damped, weighted @ opposed[..., None])[..., 0]
    return Reading(states + step[..., 0], precisions, disagreements, (left**2).mean(1))


def from_rhythm(states: np.ndarray, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the slices before and after say of each state, and the precision of that.

        s_n = sum_j B_j s_(n + j) + e_n,    j = -3 .. 3 but not 0

    B is fitted to the scan itself, so it learns the period, and that the speed is the slope of the depth.
    """
    count, dimensions = states.shape
    if count < _FRAMES_A_COEFFICIENT * len(_NEIGHBOURS) * dimensions:
        return np.zeros_like(states), np.tile(np.eye(dimensions), (count, 1, 1))
    wanted = np.arange(count)[:, None] + _NEIGHBOURS
    others = wanted.clip(0, count - 1)
    # Corrupt slices in a row would predict each other, and run away.
    known = np.column_stack([np.interp(np.arange(count), np.flatnonzero(sound), s[sound]) for s in states.T])
    design = np.column_stack([known[others].reshape(count, -1), np.ones(count)])
    complete = (others == wanted).all(1)
    shares = usable = sound * complete * 1.0
    for _ in range(3):
        normal = (design.T * shares) @ design + 1e-3 * count * np.eye(design.shape[1])
        expected = design @ np.linalg.solve(normal, (design.T * shares) @ states)
        errors = states - expected
        precision = np.linalg.inv((errors.T * shares) @ errors / shares.sum() + 1e-3 * np.eye(dimensions))
        ordinary = (_FREEDOM + dimensions) / (_FREEDOM + ((errors @ precision) * errors).sum(1))
        shares = usable * ordinary
    trust = np.where(complete, np.where(sound, ordinary.clip(None, 1), 1), 0.01)
    return expected, precision * trust[:, None, None]
