from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from respmotion.breathhold.gates import FrameQuality
from respmotion.breathhold.measures import paper_measures
from respmotion.breathhold.method import BreathHold, hold_breath
from respmotion.errors import InputError
from respmotion.io.dicom.derived import DerivedSeries
from respmotion.io.images import VOLUME_ENDINGS, write_field, write_volume
from respmotion.io.limits import require_room
from respmotion.io.series import LONGEST_SWEEP_S, NotVolumes, SeriesInput, read_masks, read_series
from respmotion.io.tables import write_table
from respmotion.io.traces import read_trace
from respmotion.jobs.masks import check_mask_frame
from respmotion.jobs.report import Report
from respmotion.learning import require_packages
from respmotion.parallel import each
from respmotion.reconstruction.store import MANIFEST
from respmotion.registration.warping import resampled
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.values import Volume


def run(source: Path, settings: BreathholdSettings, report: Report) -> None:
    with report.timed("find"):
        found = _volumes_in(source, settings)
    if found:
        _fuse_volumes(found, settings, report)
    else:
        from respmotion.jobs import breathhold_slices

        breathhold_slices.run(source, settings, report)


def _volumes_in(source: Path, settings: BreathholdSettings) -> SeriesInput | None:
    """None for a slice-by-slice scan, or its reconstruction."""
    if settings.slice_by_slice or (source / MANIFEST).is_file():
        return None
    try:
        found = read_series(source, settings.series)
    except NotVolumes:
        return None
    return found if (found.sweep_seconds or 0) <= LONGEST_SWEEP_S else None


def _fuse_volumes(found: SeriesInput, settings: BreathholdSettings, report: Report) -> None:
    if settings.voxel:
        raise InputError("--voxel is for a slice-by-slice scan; volumes are fused on their own grid")
    with report.timed("read"):
        series = found.frames
        if settings.frame_interval:
            series = replace(series, times=settings.frame_interval * np.arange(len(series)))
        masks = read_masks(settings.mask) if settings.mask else None
        trace = read_trace(settings.trace) if settings.trace else None
        derived = DerivedSeries(next(iter(found.dicom_files), None)) if settings.dicom else None
    if settings.save_fields and not settings.compact_fields:
        require_room(report.folder, 12 * len(series) * series[0].voxels.size, f"{len(series)} fields")
    with report.timed("fuse"):
        if settings.needs_torch:
            require_packages("--model" if settings.model else "--surrogate learned")
            from respmotion.jobs.networks import hold_with_networks

            held = hold_with_networks(series, masks, trace, found.start, settings, report)
        else:
            held = hold_breath(series, settings, masks=masks, trace=trace, start=found.start)
    with report.timed("write"):
        _write(held, series.times, settings, report.folder)
        if derived:
            derived.write(
                report.folder / "dicom",
                held.volume,
                "Virtual breath-hold",
                "Fusion of a free-breathing series",
            )
        report.add(**paper_measures(held.volume, held.reference, held.distance, settings.band))
    _describe(held, found, settings, report)
    check_mask_frame(report, masks, series, settings.mask_frame)
    _check(held, bool(settings.model or (masks and len(masks) > 1)), settings, report)
    if report.pictures:
        from respmotion.jobs.pictures.breathhold import draw_breath_hold

        with report.timed("draw"):
            draw_breath_hold(held, report.folder / "overview.png")


def _write(held: BreathHold, times: np.ndarray | None, settings: BreathholdSettings, folder: Path) -> None:
    grid = held.volume.grid
    organs = Volume((resampled(held.distance, grid).voxels <= 0).astype(np.uint8), grid)
    volumes = {
        "breathhold": held.volume,
        "reference": held.reference,
        "uncertainty": held.uncertainty,
        "organs": organs,
    }
    each(lambda name: write_volume(folder / (name + VOLUME_ENDINGS[settings.format]), volumes[name]), volumes)
    columns = {"frame": range(len(held.weights))} | ({} if times is None else {"time": times})
    measured = {
        f.name: [getattr(quality, f.name, "") for quality in held.qualities] for f in fields(FrameQuality)
    }
    failed = {"failed": [" + ".join(names) for names in held.failures]}
    write_table(
        folder / "weights.csv", columns | {"signal": held.signal, "weight": held.weights} | measured | failed
    )
    if settings.save_fields:
        (folder / "fields").mkdir()
        each(
            lambda n: write_field(
                folder / f"fields/{n:03}.nrrd",
                held.motion.field(n) if settings.compact_fields else held.motion.field(n).on(grid),
            ),
            range(len(held.motion)),
            "Writing fields",
        )


def _describe(held: BreathHold, found: SeriesInput, settings: BreathholdSettings, report: Report) -> None:
    count, used = len(held.weights), int((held.weights > 0).sum())
    effective = float(1 / (held.weights**2).sum())
    followed = held.trace is not None and held.trace.agrees
    report.add(
        inputs=found.summary(),
        reference_frame=held.reference_frame,
        mask_frame=held.mask_frame,
        signal_source=("learned" if settings.learns else "trace") if followed else "images",
        effective_frames=effective,
        left_out=[frame for frame, failed in enumerate(held.failures) if failed],
    )
    report.say(f"{count} frames, ordered by {found.order}.", *found.notes)
    if held.mask_frame is not None:
        report.say(f"The mask was carried from frame {held.mask_frame}.")
    state = "the mid-position" if settings.reference == "mid-position" else f"frame {held.reference_frame}"
    report.say(
        f"Fused {used} of them at {state}; noise is at best {effective**0.5:.1f} times lower than in one frame."
    )
    if held.polarity.cue:
        report.say(f"Exhale and inhale were told apart by {held.polarity.cue}.")
    else:
        report.say(
            "The images do not show which end of the breath is inhale, so the signal may be upside down."
        )


def _check(held: BreathHold, guided: bool, settings: BreathholdSettings, report: Report) -> None:
    def worst(name: str, pick: np.ufunc) -> float:
        return float(pick.reduce([getattr(quality, name) for quality in held.qualities if quality]))

    details = {
        "Folding": f"At most {worst('crushed_percent', np.maximum):.1f}% of the organs is folded or crushed.",
        "Inverse consistency": f"There and back again misses by at most {worst('round_trip_mm', np.maximum):.1f} mm.",
        "Boundary agreement": f"Organ boundaries overlap by a Dice of at least {worst('band_dice', np.minimum):.2f}."
        + " These masks guided the alignment, so that is no evidence of accuracy." * guided,
        "Residual": f"Aligned frames correlate with the reference at {worst('correlation', np.minimum):.2f} or more.",
        "Contrast": "It is {:.0%} to {:.0%} of the reference's.".format(
            *(worst("contrast", end) for end in (np.minimum, np.maximum))
        ),
    }
    # A frame that fails is left out of the fusion; but the mid-position needs every frame, and every field is written.
    essential = settings.reference == "mid-position" or settings.save_fields
    for gate, detail in details.items():
        failing = [str(frame) for frame, failed in enumerate(held.failures) if gate in failed]
        left_out = f"Left out: frame{'s' * (len(failing) > 1)} {', '.join(failing)}. " if failing else ""
        report.check(gate, not failing, left_out + detail, essential)
    if (fit := held.trace) and not settings.learns:
        turned = ", turned upside down" if fit.correlation < 0 else ""
        detail = f"Read {fit.offset:+.2f} s later{turned}, it correlates with the images at {abs(fit.correlation):.2f}."
        if not fit.agrees:
            detail += " The images gave the signal instead."
        report.check("Trace fits the images", fit.agrees, detail, essential=False)
