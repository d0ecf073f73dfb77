"""Breathing runs on while the scanner moves to the next position, so a jump there is that position's offset."""

import numpy as np
from scipy import ndimage

from respmotion.states.pace import exhale_wander
from respmotion.values import SliceScan

_REACH = 4  # slices on either side
_FRAMES_A_COEFFICIENT = 5
_NEARBY = 21  # slices that tell how regular breathing is around a switch
_JERK, _WANDERS = 0.35, 8.0  # deviations of depth; or this many times what the level at exhale wanders
_PROMPT = 1.5  # times the usual interval
_SCALE_ERRORS = np.array([0.06, 0.03, 0.03])  # of each dimension; they make a jump too, except at exhale


def jump_equations(scan: SliceScan, states: np.ndarray, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal equations for the offsets that undo the jumps: (position, dimension) twice, and the right side.

        s_n+1 - s_n = sum_j B_j (s_n+j+1 - s_n+j) + e_n,    j = -4 .. 4 but not 0

    B is fitted within positions. At a switch, e_n is the jump.
    """
    (count, dimensions), positions = states.shape, len(scan.positions)
    matrix, right_side = np.zeros((positions, dimensions) * 2), np.zeros((positions, dimensions))
    times = scan.timing.slice_times
    if times is None:
        return matrix, right_side
    around = np.arange(_REACH, count - 1 - _REACH)[:, None] + np.arange(-_REACH, _REACH + 1)
    whole = (sound[1:] & sound[:-1] & (np.diff(times) < _PROMPT * np.median(np.diff(times))))[around].all(1)
    switched = (np.diff(scan.position_of) != 0)[around]
    within, changes = whole & ~switched.any(1), np.diff(states, axis=0)[around]
    if within.sum() < _FRAMES_A_COEFFICIENT * 2 * _REACH * dimensions:
        return matrix, right_side
    others = np.delete(changes, _REACH, 1).reshape(len(around), -1)
    errors = (
        changes[:, _REACH] - others @ np.linalg.lstsq(others[within], changes[within, _REACH], rcond=None)[0]
    )
    precision = np.linalg.inv(errors[within].T @ errors[within] / within.sum() + 1e-4 * np.eye(dimensions))
    surprises = (errors @ precision * errors).mean(1) * within
    unrest = ndimage.uniform_filter1d(surprises, _NEARBY) / ndimage.uniform_filter1d(within + 0.01, _NEARBY)
    from_exhale = states[:, 0] - np.percentile(states[:, 0], 10)
    rests = np.array([np.percentile(states[position.frames, 0], 10) for position in scan.positions])
    jerk = max(_JERK, _WANDERS * exhale_wander(scan, states[:, 0]))
    for n in np.flatnonzero(whole & switched[:, _REACH] & (switched.sum(1) == 1)):
        step = np.diff(np.eye(positions)[scan.position_of[n + _REACH : n + _REACH + 2]], axis=0)[0]
        strays = (_SCALE_ERRORS[:dimensions] * from_exhale[n + _REACH]) ** 2
        own = np.linalg.inv((unrest[n] + 0.2) * np.linalg.inv(precision) + np.diag(strays))
        # Breathing may really jerk just then. So a jump that the two levels at exhale do not bear out counts little.
        own /= 1 + ((errors[n, 0] - step @ rests) / jerk) ** 8
        matrix += np.einsum("p,q,de->pdqe", step, step, own)
        right_side -= np.outer(step, own @ errors[n])
    return matrix, right_side
