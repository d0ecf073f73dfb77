"""From a series to one volume: the steps of the paper's section 3.2, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from respmotion.breathhold.gates import FrameQuality, Inspector, failed_gates
from respmotion.breathhold.shrinkage import shrunk_to_reference
from respmotion.breathhold.surrogate import TraceFit, fit_trace, smoothed
from respmotion.errors import InputError
from respmotion.motion.series.fit import fit_series, from_mid_position
from respmotion.motion.series.fusion import fuse
from respmotion.motion.series.survey import Survey, time_weights
from respmotion.registration.batches import in_batches
from respmotion.registration.flow import from_exhale_to_inhale
from respmotion.registration.masks import mask_on
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled, warp
from respmotion.settings.breathhold import FusionSettings
from respmotion.states.exhale import Polarity
from respmotion.values import DisplacementField, Trace, Volume, VolumeSeries
from respmotion.values.motion import MotionModel

_KEPT_BYTES = 1e9  # of frames; the rest are read again for each pass


@dataclass(frozen=True)
class BreathHold:
    volume: Volume
    uncertainty: Volume  # standard error of each voxel
    reference: Volume  # the one frame, in the state that is held
    reference_frame: int
    distance: Volume  # to the organs' surface in mm, negative inside
    motion: MotionModel  # forward, from the held state to each frame; its reference is `volume`
    signal: np.ndarray
    weights: np.ndarray  # sum to one; zero for a frame that was left out
    qualities: list[FrameQuality | None]  # None for the reference
    failures: list[list[str]]
    trace: TraceFit | None
    mask_frame: int | None  # that a single mask was taken to belong to
    polarity: Polarity

    @cached_property
    def fields(self) -> list[DisplacementField]:
        """From the held state to each frame."""
        return [self.motion.field(frame) for frame in range(len(self.motion))]


def hold_breath(
    series: VolumeSeries,
    settings: FusionSettings | None = None,
    *,
    masks: VolumeSeries | None = None,
    trace: Trace | None = None,
    start: float | None = None,
    surrogate: Callable[[VolumeSeries, np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> BreathHold:
    """`masks` holds one mask, or one a frame. `start` is the first frame's time of day, for a trace with a clock.

    `surrogate(series, signal, kept)` gives a signal to use as a trace would be.
    """
    settings, series = settings or FusionSettings(), series.kept(_KEPT_BYTES)
    _require_fit(series, masks, settings)
    survey, shares = Survey.of(series), time_weights(series)
    trace = trace and smoothed(trace, settings.smoothing)
    if trace:
        # A trace that misses the scan is refused before the work.
        fit_trace(trace, survey.signal, series.times, start, survey.ordinary)
    fitted = fit_series(series, settings.reference, survey, masks, settings.mask_frame)
    motion, number, outlines = fitted.motion, fitted.reference_frame, fitted.outlines
    reference, organs, distance = series[number], fitted.organs, fitted.distance

    inspector = Inspector(reference, distance, settings.band)

    def inspect(images: Images, frames: list[int]) -> list[FrameQuality]:
        return inspector(
            images, [motion.field(n) for n in frames], [outlines[n] if outlines else None for n in frames]
        )

    qualities = [
        None if n == number else q for n, q in enumerate(in_batches(inspect, series, "Checking frames"))
    ]
    failures = failed_gates(qualities)
    kept = np.array([not failed for failed in failures])
    if kept.sum() < 2:
        causes = ", ".join(sorted({name.lower() for failed in failures for name in failed}))
        raise InputError(f"no frame could be aligned with the reference, frame {number} (failed: {causes})")

    signal = _breathing_signal(motion, organs, kept, survey.signal)
    if surrogate:
        trace = Trace(surrogate(series, signal, kept))
    fit = fit_trace(trace, signal, series.times, start, kept) if trace else None
    signal, held = (fit.signal if fit and fit.agrees else signal), None
    if settings.reference == "mid-position":
        shares = shares * kept / (shares @ kept)
        motion, held = from_mid_position(motion, shares), shares @ signal
        # Sharp interpolation overshoots at edges, which would put values below the CT number of air.
        moved = warp(reference, motion.field(number), reference.grid)[0]
        reference = Volume(
            moved.clip(reference.voxels.min(), reference.voxels.max(), out=moved), reference.grid
        )
        organs, distance = (
            Volume(warp(v, motion.field(number), v.grid, sharp=False)[0], v.grid) for v in (organs, distance)
        )
    mismatch = np.array([1 - quality.band_dice if quality else 0 for quality in qualities])
    exponents = (
        -settings.alpha * abs(signal - (signal[number] if held is None else held)) - settings.beta * mismatch
    )
    weights = kept * np.exp((exponents - exponents[number]).clip(None, 10))
    weights /= weights.sum()
    others = [(int(n), float(weights[n])) for n in np.flatnonzero(kept) if n != number]
    fused = fuse(
        reference, weights[number], lambda n: warp(series[n], motion.field(n), reference.grid), others, organs
    )
    fused = shrunk_to_reference(fused, reference)
    return BreathHold(
        fused.volume,
        fused.uncertainty,
        reference,
        number,
        distance,
        replace(motion, reference=fused.volume),
        signal,
        weights,
        qualities,
        failures,
        fit,
        fitted.mask_frame,
        survey.polarity,
    )


def _breathing_signal(motion: MotionModel, organs: Volume, kept: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """How far the organs have moved along their main direction, with exhale at the same end as in `rough`."""
    share = resampled(organs, motion.grid).voxels + np.float32(1e-6)
    shifts = motion.weights @ np.tensordot(motion.modes, share, 3)
    direction = np.linalg.svd(shifts[kept] - shifts[kept].mean(0), full_matrices=False)[2][0]
    depths = shifts @ direction
    if (depths - depths[kept].mean())[kept] @ rough[kept] < 0:
        depths = -depths
    return from_exhale_to_inhale(depths, kept)


def _require_fit(series: VolumeSeries, masks: VolumeSeries | None, settings: FusionSettings) -> None:
    if len(series) < 2:
        raise InputError("the series has a single frame; fusing needs at least two")
    if masks and len(masks) not in (1, len(series)):
        raise InputError(
            f"--mask: {len(masks)} masks do not fit {len(series)} frames; give one, or one a frame"
        )
    if settings.mask_frame is not None and (
        not masks or len(masks) > 1 or settings.mask_frame >= len(series)
    ):
        raise InputError(f"--mask-frame needs a single --mask, and a frame from 0 to {len(series) - 1}")
    for frame, mask in enumerate(masks or ()):
        mask_on(
            mask, series[frame].grid.coarsened(2), f"--mask: mask {frame}" if frame else "--mask: the mask"
        )
