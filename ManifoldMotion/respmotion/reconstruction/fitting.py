"""A position's model, from its slices and their states."""

from dataclasses import replace

import numpy as np

from respmotion.reconstruction.position_model import PositionModel, likeness, with_one
from respmotion.registration.modes import averaged
from respmotion.states.measuring import Measured, spread_out, thinned
from respmotion.values import separable

_ANCHORS = 40
_CHANGES = 10
_RIDGE = 0.01
_NOISE_MARGIN = 1.3
_POOL_MM = 3.0
_AT_ONCE = 16


def fit_position(
    images: np.ndarray, measured: Measured, states: np.ndarray, dimensions: int, used: np.ndarray
) -> PositionModel:
    """Only the samples `used` have a say. The first `dimensions` of their states drive the motion."""
    motion, rows = measured.motion, np.flatnonzero(used)
    states = states[rows]
    design = with_one(states[:, :dimensions])
    drive = np.linalg.solve(
        design.T @ design + np.diag([0] + [_RIDGE] * dimensions), design.T @ measured.scores[rows]
    )
    anchors = states[spread_out(states, 0, _ANCHORS)]
    left, strengths, right = np.linalg.svd(likeness(states, anchors), full_matrices=False)
    count = int(min(_CHANGES, max(len(rows) // 3, 1), (strengths > 1e-3 * strengths[0]).sum()))
    left, mixing = left[:, :count].astype(np.float32), right[:count].T / strengths[:count]
    changes, squares = (
        np.zeros((count, *images.shape[1:]), np.float32),
        np.zeros(images.shape[1:], np.float32),
    )
    for start in range(0, len(rows), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        misses = images[rows[part]] - motion.images(design[part] @ drive)
        changes += np.tensordot(left[part].T, misses, 1)
        squares += np.einsum("nji,nji->ji", misses, misses)
    # A change is kept only where it stands out from what no state explains.
    pool = separable.between(motion.plane, motion.plane, _POOL_MM)[1:]
    noise = separable.apply(pool, squares - (changes**2).sum(0)).clip(0) / max(len(rows) - count, 1)
    changes *= 1 - _NOISE_MARGIN * noise / np.maximum(
        separable.apply(pool, changes**2), _NOISE_MARGIN * noise + 1e-20
    )
    limits = np.array([images.min(axis=(1, 2))[rows].min(), images.max(axis=(1, 2))[rows].max()], np.float32)
    return PositionModel(motion, drive, anchors, mixing, changes, limits)


def held_out_errors(
    images: np.ndarray, measured: Measured, states: np.ndarray, guessed: np.ndarray, dimensions: int
) -> np.ndarray:
    """Mean squared errors (slice, 2) where the picture changes: of a model without them, and of another slice."""
    candidates = np.setdiff1d(np.flatnonzero(measured.sound), measured.registered)
    held = thinned(candidates, max(min(len(images) // 5, 12), 1))
    if not len(held):
        return np.empty((0, 2))
    used = measured.sound & ~np.isin(np.arange(len(images)), held)
    rows = thinned(np.flatnonzero(used), 16)
    motion = averaged(measured.motion, images[rows], measured.scores[rows])
    model = fit_position(images, replace(measured, motion=motion), states, dimensions, used)
    seen, others = images[held].astype(np.float32), images[rows].astype(np.float32)
    spread = separable.blurred(others.var(0)[None], motion.plane, _POOL_MM)[0]
    region = spread >= np.percentile(spread, 85)
    unsorted = (seen - others.mean(0)) ** 2 + others.var(0)
    return np.column_stack(
        [squares[:, region].mean(1) for squares in ((model.images(guessed[held]) - seen) ** 2, unsorted)]
    )
