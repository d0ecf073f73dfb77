"""Gated PET of a subject. It is made in image space, with a scanner's blur and counting noise, and no attenuation."""

from dataclasses import replace

import numpy as np

from respmotion.simulation.subject import Subject
from respmotion.values import Grid, Volume, VolumeSeries, separable

_LESION_SUV = 7.0
_BLUR_MM = 2.1  # a resolution of 5 mm
_COUNTS_A_ML = 1500.0  # at an SUV of one, in all gates together
# The phantom's MR values, and that tissue's uptake: air, lung, muscle, liver, fat, blood.
_UPTAKE = (0, 10, 80, 300, 340, 400, 500, 820, 900), (0, 0.4, 0.4, 0.8, 2.2, 2.2, 1.5, 0.4, 1.6)


def with_tracer(subject: Subject, lesion_mm: float) -> Subject:
    body = subject.anatomy
    share = (0.5 + (lesion_mm / 2 - np.linalg.norm(body.grid.points() - body.lesion, axis=-1)) / 2).clip(0, 1)
    wall, organs = (np.interp(layer, *_UPTAKE).astype(np.float32) for layer in (body.wall, body.organs))
    return replace(subject, anatomy=replace(body, wall=wall, organs=organs + share * (_LESION_SUV - organs)))


def pet_gates(
    traced: Subject, grid: Grid, states: np.ndarray, shares: np.ndarray, seed: int | None
) -> VolumeSeries:
    """In SUV. `shares` are of the whole scan's time. Without a seed there is no noise."""
    camera, voxel_ml = traced.camera(grid), abs(np.linalg.det(grid.steps)) / 1000

    def gate(n: int) -> Volume:
        activity = camera(states[n]).clip(0)
        if seed is not None:
            scale = _COUNTS_A_ML * voxel_ml * shares[n]
            activity = np.random.default_rng([seed, 5, n]).poisson(activity * scale) / scale
        return Volume(separable.blurred(activity, grid, _BLUR_MM), grid)

    return VolumeSeries(len(states), gate)
