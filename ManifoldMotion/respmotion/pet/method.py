from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respmotion.errors import InputError
from respmotion.motion.series.fit import fit_series
from respmotion.motion.series.survey import Survey
from respmotion.parallel import stream
from respmotion.pet.weights import weigh_gates
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled, warp
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries, separable
from respmotion.values.motion import MotionModel

_FINEST_MM = 2.5  # PET resolves far less
_LEAST_COVERED = 0.5
_COMPARED_MM = 7.0
_WORSE = 1.1
_ROUNDING = 1e-9  # as a variance, of images whose mean is one


@dataclass(frozen=True)
class Corrected:
    corrected: Volume
    uncorrected: Volume
    motion: MotionModel  # forward, from the reference to each gate
    reference: int
    weights: np.ndarray
    covered: float  # the share of the activity that the motion series shows
    disagreement: float  # between gates, after over before
    motion_mm: tuple[float, float]  # that the gates themselves show, before and after: RMS, head-foot
    left_out: np.ndarray  # gates that are empty, or nearly so
    by_duration: bool

    @cached_property
    def fields(self) -> list[DisplacementField]:
        """From the reference to each gate."""
        return [self.motion.field(gate) for gate in range(len(self.motion))]


def correct_pet(
    gates: VolumeSeries,
    motion: VolumeSeries | MotionModel,
    durations: np.ndarray | None = None,
    reference: str = "end-exhale",
    in_counts: bool | None = None,
) -> Corrected:
    """`motion` has a frame for each gate, on any grid. Or it is a forward model with weights for each gate, whose
    reference volume shows the gate with the number `reference`.

    `in_counts` says whether the gates hold counts, or rates such as Bq/ml and SUV. By default their values decide.
    """
    if len(gates) != len(motion) or len(gates) < 2:
        raise InputError(
            f"{len(gates)} PET gates do not fit {len(motion)} motion frames; each of two or more needs its own"
        )
    if durations is not None:
        durations = np.asarray(durations, float)
        if durations.shape != (len(gates),) or not (durations >= 0).all() or not 0 < durations.sum() < np.inf:
            raise InputError(f"the durations do not fit {len(gates)} gates")
    gates, grid = gates.kept(1e9), gates[0].grid
    coarse = grid.coarsened(_COMPARED_MM)
    smooth, roughness = zip(
        *stream(lambda n: _first_look(gates[n], coarse), range(len(gates)), "Reading gates")
    )
    before = np.array([volume.voxels for volume in smooth])
    activity = before.sum(0).clip(0)
    if not activity.any():
        raise InputError("all PET gates are empty")
    imaged = imaged_by(motion)
    shown = imaged.holds(coarse.points())
    covered = float(activity[shown].sum() / activity.sum())
    if covered < _LEAST_COVERED and grid.holds(imaged.coarsened(10).points()).mean() < 0.8:
        raise InputError(
            f"PET and motion series do not cover the same space: {covered:.0%} of the activity lies in both"
        )
    model, number = _model(motion, reference)
    after, seen = map(
        np.array, zip(*(warp(volume, model.field(n), coarse) for n, volume in enumerate(smooth)))
    )
    common = np.asarray(seen.all(0) if seen.all(0).any() else seen.any(0))
    levels = after[:, common].mean(1)
    weighed = weigh_gates(levels, np.array(roughness), durations, in_counts)
    weights, used = weighed.weights, weighed.weights > 0
    if used.sum() < 2:
        raise InputError(f"only gate {used.argmax()} holds any activity to speak of; two or more are needed")
    # Counts are weighted equally, yet a gate with more of them is the better evidence.
    evidence = weights[used] * levels[used]
    (variance_before, mm_before), (variance_after, mm_after) = (
        _differences(images[used], evidence, coarse, common, shown) for images in (before, after)
    )
    if variance_after > _WORSE * variance_before + _ROUNDING:
        raise InputError(
            "the motion makes the gates agree less; check that both series are in the same order"
        )
    uncorrected = _mean(gates, None, weights, levels, grid)
    corrected = _mean(gates, model, weights, levels, grid).clip(min(uncorrected.min(), 0))
    return Corrected(
        Volume(corrected, grid),
        Volume(uncorrected, grid),
        model,
        number,
        weights,
        covered,
        variance_after / (variance_before + _ROUNDING),
        (mm_before, mm_after),
        weighed.left_out,
        weighed.by_duration,
    )


def _first_look(gate: Volume, coarse: Grid) -> tuple[Volume, float]:
    """The gate smoothed on the `coarse` grid, and the mean squared difference between its neighbouring voxels."""
    own = gate.grid.coarsened(_COMPARED_MM)
    voxels = gate.voxels.astype(np.float32, copy=False)
    smooth = Volume(separable.apply(separable.between(gate.grid, own, _COMPARED_MM), voxels), own)
    return resampled(smooth, coarse), float(
        np.mean(np.diff(voxels, axis=gate.grid.axes[-1]) ** 2, dtype=float)
    )


def _differences(
    images: np.ndarray, weights: np.ndarray, grid: Grid, common: np.ndarray, shown: np.ndarray
) -> tuple[float, float]:
    """The gates' variance about their mean m, and the RMS of the head-foot shifts s that best explain it:

        s = argmin sum (gate - m + s dm/dz)^2, over the voxels that the motion series shows

    Noise swells the variance, but hardly moves the shifts.
    """
    images = images / images[:, common].mean(1).clip(1e-20)[:, None, None, None]
    mean = np.average(images, 0, weights)
    variance = float(np.average(((images - mean)[:, common] ** 2).mean(1), 0, weights))
    steps_a_mm = np.linalg.inv(grid.steps)[2]
    slope = np.sum([np.gradient(mean, axis=axis) * steps_a_mm[axis] for axis in grid.axes], 0)[common & shown]
    shifts = (images - mean)[:, common & shown] @ slope / (slope @ slope + _ROUNDING)
    return variance, float(np.sqrt(np.average(shifts**2, 0, weights)))


def imaged_by(motion: VolumeSeries | MotionModel) -> Grid:
    """Where the motion was seen."""
    if isinstance(motion, VolumeSeries):
        return motion[0].grid
    return motion.reference.grid if motion.reference else motion.grid


def _model(motion: VolumeSeries | MotionModel, reference: str) -> tuple[MotionModel, int]:
    """From the reference gate to each gate, and that gate's number."""
    if isinstance(motion, MotionModel):
        if not (motion.forward and reference.isdecimal() and int(reference) < len(motion)):
            raise InputError(
                "a motion model must lead from one gate to the others; give that gate as reference"
            )
        return motion, int(reference)

    def shrunk(frame: int) -> Volume:
        small = Images.of(motion[frame]).shrunk(_FINEST_MM)
        return Volume(small.voxels[0], small.grid)

    series = VolumeSeries(len(motion), shrunk).kept(1e9)
    survey = Survey.of(series)
    if not survey.ordinary.all():
        raise InputError(f"frame {survey.ordinary.argmin()} of the motion series is unlike all the others")
    fitted = fit_series(series, reference, survey)
    return fitted.motion, fitted.reference_frame


def _mean(
    gates: VolumeSeries, motion: MotionModel | None, weights: np.ndarray, levels: np.ndarray, grid: Grid
) -> np.ndarray:
    """The weighted mean of what each gate saw.

    Where some gates have left the field of view, the others stand in for them in proportion to their `levels`,
    since a long gate holds more counts than a short one.
    """
    levels = (levels / (weights @ levels)).astype(np.float32)

    def aligned(n: int) -> tuple[np.ndarray, np.ndarray]:
        if motion is None and gates[n].grid.matches(grid):
            return gates[n].voxels.astype(np.float32), np.ones(grid.shape, bool)
        return warp(gates[n], motion.field(n) if motion else None, grid)

    used = np.flatnonzero(weights).tolist()
    total, shares = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    for n, (voxels, seen) in zip(used, stream(aligned, used, "Averaging gates")):
        share = np.float32(weights[n]) * (seen + np.float32(1e-4))
        total += share * voxels
        shares += share * levels[n]
    return total / shares
