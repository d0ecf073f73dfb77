"""From a series to one volume: the steps of the paper's section 3.2, in order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respmotion.breathhold.fusion import fuse
from respmotion.breathhold.gates import FrameQuality, Inspector, failed_gates
from respmotion.breathhold.motion import Alignment, Fields, breathing_signal, from_mid_position
from respmotion.breathhold.organs import carried, frame_drawn_on, moving_organs
from respmotion.breathhold.shrinkage import shrunk_to_reference
from respmotion.breathhold.surrogate import TraceFit, fit_trace, smoothed
from respmotion.breathhold.survey import Survey, time_weights
from respmotion.errors import InputError
from respmotion.registration.batches import in_batches
from respmotion.registration.masks import mask_on, signed_distance
from respmotion.registration.pyramid import Images, voxel_size
from respmotion.registration.warping import warp
from respmotion.settings.breathhold import FusionSettings
from respmotion.states.exhale import Polarity
from respmotion.values import Trace, Volume, VolumeSeries

_KEPT_BYTES = 1e9  # of frames; the rest are read again for each pass


@dataclass(frozen=True)
class BreathHold:
    volume: Volume
    uncertainty: Volume  # standard error of each voxel
    reference: Volume  # the one frame, in the state that is held
    reference_frame: int
    distance: Volume  # to the organs' surface in mm, negative inside
    fields: Fields  # from the held state to each frame
    signal: np.ndarray
    weights: np.ndarray  # sum to one; zero for a frame that was left out
    qualities: list[FrameQuality | None]  # None for the reference
    failures: list[list[str]]
    trace: TraceFit | None
    mask_frame: int | None  # that a single mask was taken to belong to
    polarity: Polarity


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
    number = survey.reference(settings.reference, survey.signal, shares)
    reference, drawn = series[number], None
    if np.ptp(reference.voxels) == 0:
        raise InputError(f"the reference, frame {number}, is blank")
    grid = reference.grid.coarsened(
        max(voxel_size(reference.grid), 2.5) if len(reference.grid.axes) == 3 else 0.01
    )
    outlines = _outlines(series, masks) if masks and len(masks) > 1 else None
    alignment = Alignment(series, number, survey.ordinary, outlines)
    if masks and not outlines:
        drawn = frame_drawn_on(masks[0], series) if settings.mask_frame is None else settings.mask_frame
    rough = alignment.roughly(survey.signal)
    if masks:
        organs = carried(
            masks[0 if drawn is not None else number], rough[number if drawn is None else drawn], grid
        )
        organs = Volume(organs.voxels >= 0.5, grid)
    else:
        organs = moving_organs(reference, [rough[n] for n in np.flatnonzero(survey.ordinary)], grid)
    distance = signed_distance(organs, grid)
    fields = alignment.finely(rough, organs, distance)

    inspector = Inspector(reference, distance, settings.band)

    def inspect(images: Images, frames: list[int]) -> list[FrameQuality]:
        return inspector(
            images, [fields[n] for n in frames], [outlines[n] if outlines else None for n in frames]
        )

    qualities = [
        None if n == number else q for n, q in enumerate(in_batches(inspect, series, "Checking frames"))
    ]
    failures = failed_gates(qualities)
    kept = np.array([not failed for failed in failures])
    if kept.sum() < 2:
        causes = ", ".join(sorted({name.lower() for failed in failures for name in failed}))
        raise InputError(f"no frame could be aligned with the reference, frame {number} (failed: {causes})")

    signal = breathing_signal(fields, organs, kept, survey.signal)
    if surrogate:
        trace = Trace(surrogate(series, signal, kept))
    fit = fit_trace(trace, signal, series.times, start, kept) if trace else None
    signal, held = (fit.signal if fit and fit.agrees else signal), None
    if settings.reference == "mid-position":
        shares = shares * kept / (shares @ kept)
        fields, held = from_mid_position(fields, shares), shares @ signal
        # Sharp interpolation overshoots at edges, which would put values below the CT number of air.
        moved = warp(reference, fields[number], reference.grid)[0]
        reference = Volume(
            moved.clip(reference.voxels.min(), reference.voxels.max(), out=moved), reference.grid
        )
        organs, distance = (
            Volume(warp(v, fields[number], grid, sharp=False)[0], grid) for v in (organs, distance)
        )
    mismatch = np.array([1 - quality.band_dice if quality else 0 for quality in qualities])
    exponents = (
        -settings.alpha * abs(signal - (signal[number] if held is None else held)) - settings.beta * mismatch
    )
    weights = kept * np.exp((exponents - exponents[number]).clip(None, 10))
    weights /= weights.sum()
    others = [(int(n), float(weights[n])) for n in np.flatnonzero(kept) if n != number]
    fused = fuse(
        reference, weights[number], lambda n: warp(series[n], fields[n], reference.grid), others, organs
    )
    fused = shrunk_to_reference(fused, reference)
    return BreathHold(
        fused.volume,
        fused.uncertainty,
        reference,
        number,
        distance,
        fields,
        signal,
        weights,
        qualities,
        failures,
        fit,
        drawn,
        survey.polarity,
    )


def _outlines(series: VolumeSeries, masks: VolumeSeries) -> VolumeSeries:
    def outline(frame: int) -> Volume:
        grid = series[frame].grid
        return signed_distance(masks[frame], grid.coarsened(2.5 if len(grid.axes) == 3 else 0.01))

    return VolumeSeries(len(series), outline).kept(_KEPT_BYTES / 2)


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
