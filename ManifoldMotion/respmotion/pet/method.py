from dataclasses import dataclass

import numpy as np

from respmotion.breathhold.motion import rough_fields
from respmotion.breathhold.organs import moving_organs
from respmotion.errors import InputError
from respmotion.parallel import stream
from respmotion.registration.masks import signed_distance
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import warp
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries, separable

_FINEST_MM = 2.5  # PET resolves far less
_LEAST_COVERED = 0.5
_COMPARED_MM = 7.0
_WORSE = 1.1


@dataclass(frozen=True)
class Corrected:
    corrected: Volume
    uncorrected: Volume
    fields: list[DisplacementField]  # from the reference to each gate
    reference: int
    weights: np.ndarray
    covered: float  # the share of the activity that the motion series shows
    disagreement: float  # between gates, after over before


def correct_pet(
    gates: VolumeSeries,
    motion: VolumeSeries,
    durations: np.ndarray | None = None,
    reference: str = "end-exhale",
) -> Corrected:
    """Gates hold rates, such as Bq/ml or SUV. `motion` has a frame for each, on any grid."""
    if len(gates) != len(motion) or len(gates) < 2:
        raise InputError(
            f"{len(gates)} PET gates do not fit {len(motion)} motion frames; each of two or more needs its own"
        )
    weights = np.ones(len(gates)) if durations is None else np.asarray(durations, float)
    if weights.shape != (len(gates),) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise InputError(f"the durations do not fit {len(gates)} gates")
    gates, weights, grid = gates.kept(1e9), weights / weights.sum(), gates[0].grid
    uncorrected, before = _mean(gates, [None] * len(gates), weights, grid)
    activity = uncorrected.clip(0)
    covered = float(activity[motion[0].grid.holds(grid.points())].sum() / (activity.sum() or 1))
    if covered < _LEAST_COVERED and grid.holds(motion[0].grid.coarsened(10).points()).mean() < 0.8:
        raise InputError(
            f"PET and motion series do not cover the same space: {covered:.0%} of the activity lies in both"
        )
    fields, number = _fields(motion, reference)
    corrected, after = _mean(gates, fields, weights, grid)
    if after > _WORSE * before:
        raise InputError(
            "the motion makes the gates agree less; check that both series are in the same order"
        )
    corrected = corrected.clip(min(uncorrected.min(), 0))
    return Corrected(
        Volume(corrected, grid),
        Volume(uncorrected, grid),
        fields,
        number,
        weights,
        covered,
        after / (before or 1),
    )


def _fields(motion: VolumeSeries, reference: str) -> tuple[list[DisplacementField], int]:
    def shrunk(frame: int) -> Volume:
        small = Images.of(motion[frame]).shrunk(_FINEST_MM)
        return Volume(small.voxels[0], small.grid)

    series = VolumeSeries(len(motion), shrunk).kept(1e9)
    alignment, rough = rough_fields(series, reference)
    if not alignment.ordinary.all():
        raise InputError(f"frame {alignment.ordinary.argmin()} of the motion series is unlike all the others")
    number = alignment.reference
    organs = moving_organs(series[number], rough, series[number].grid)
    return alignment.finely(rough, organs, signed_distance(organs, organs.grid)), number


def _mean(gates: VolumeSeries, fields: list, weights: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
    """The weighted mean of what each gate saw, and the variance of the smoothed gates about it."""
    shrink = separable.between(grid, grid.coarsened(_COMPARED_MM), _COMPARED_MM)

    def aligned(n: int) -> tuple[np.ndarray, np.ndarray]:
        if fields[n] is None and gates[n].grid.matches(grid):
            return gates[n].voxels.astype(np.float32), np.ones(grid.shape, bool)
        return warp(gates[n], fields[n], grid)

    total, shares, small = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32), []
    for weight, (voxels, seen) in zip(weights, stream(aligned, range(len(gates)), "Averaging gates")):
        share = np.float32(weight) * (seen + np.float32(1e-4))
        total += share * voxels
        shares += share
        small.append(separable.apply(shrink, voxels) / (voxels.mean() or 1))
    return total / shares, float(np.average((small - np.average(small, 0, weights)) ** 2, 0, weights).sum())
