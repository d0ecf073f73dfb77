from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.gates import GateTable, dicom_gating, read_gate_table
from respmotion.io.images import VOLUME_ENDINGS, write_field, write_volume
from respmotion.io.series import read_series
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.parallel import each
from respmotion.pet.lesion import AXES, OFFSETS_MM, lesion_near, most_gained, profiles
from respmotion.pet.method import Corrected, correct_pet
from respmotion.reconstruction.bins import sort_into_bins
from respmotion.reconstruction.store import MANIFEST, open_reconstruction
from respmotion.settings.pet import PetSettings
from respmotion.values import Grid, VolumeSeries


def run(source: Path, settings: PetSettings, report: Report) -> None:
    if settings.motion is None:
        raise InputError("--motion is needed: a gated MR or CT series, or a reconstruction")
    with report.timed("read"):
        gates = read_series(source, settings.series)
        count, point = len(gates.frames), _point(settings.point, gates.frames[0].grid)
        table = read_gate_table(settings.gates, count) if settings.gates else None
        in_headers, unit = dicom_gating(gates.dicom_files) if gates.dicom_files else (None, "")
        motion, in_bins = _motion(settings.motion, count, table, settings.binning)
    known = {
        "the gate table": table.durations if table else None,
        "their headers": in_headers,
        "the bins": in_bins,
    }
    origin = next((name for name, durations in known.items() if durations is not None), "")
    with report.timed("correct"):
        # Counts already grow with a gate's duration.
        done = correct_pet(
            gates.frames, motion, None if unit == "counts" else known.get(origin), settings.reference
        )
    report.add(
        inputs=gates.summary(), reference_frame=done.reference, weights=done.weights.tolist(), unit=unit
    )
    weighting = (
        f"weighted by the durations in {origin}" if origin and unit != "counts" else "weighted equally"
    )
    report.say(
        f"{count} gates, ordered by {gates.order} and {weighting}, were moved to gate {done.reference}.",
        *gates.notes,
    )
    for name in ("corrected", "uncorrected"):
        write_volume(report.folder / (name + VOLUME_ENDINGS[settings.format]), getattr(done, name))
    if settings.save_fields:
        (report.folder / "fields").mkdir()
        grid = done.corrected.grid
        each(
            lambda n: write_field(report.folder / f"fields/{n:03}.nrrd", done.fields[n].on(grid)),
            range(count),
        )
    _check(done, report)
    _describe_lesion(
        done, most_gained(done.corrected, done.uncorrected) if point is None else point, unit, report
    )


def _point(text: str | None, grid: Grid) -> np.ndarray | None:
    if text is None:
        return None
    try:
        point = np.array(text.replace(",", " ").split(), float).reshape(3)
    except ValueError:
        raise InputError(f"--point: '{text}' is not x,y,z") from None
    if not grid.holds(point):
        raise InputError("--point lies outside the PET image; it is in LPS millimetres")
    return point


def _motion(
    path: Path, count: int, table: GateTable | None, binning: str
) -> tuple[VolumeSeries, np.ndarray | None]:
    """A frame for each gate, and the time that each stands for if that follows from it."""
    if not (path / MANIFEST).is_file():
        return read_series(path).frames, None
    result = open_reconstruction(path)
    if table and table.windows is not None:
        if (times := result.scan.timing.slice_times) is None:
            raise InputError(
                "--gates has times, but the reconstruction has none for its slices; use --binning"
            )
        members = [table.frames_in(gate, times, result.scan.timing.start) for gate in range(count)]
        return VolumeSeries(count, lambda gate: result.typical_of(members[gate])), None
    if binning == "none":
        raise InputError(
            "to take motion from a reconstruction, give the gates' times with --gates, or their --binning"
        )
    bins = sort_into_bins(result, max(count, 2), binning)
    return bins.volumes(), np.array([len(frames) for frames in bins.members])


def _check(done: Corrected, report: Report) -> None:
    change = float(
        done.corrected.voxels.sum(dtype=float) / (done.uncorrected.voxels.sum(dtype=float) or 1) - 1
    )
    report.add(activity_change_percent=100 * change)
    report.check("Total activity", abs(change) < 0.01, f"It changes by {change:+.1%}.")
    report.check(
        "Gates agree better",
        done.disagreement < 1,
        f"Their variance is {done.disagreement:.0%} of what it was.",
    )
    detail = f"The motion series shows {done.covered:.0%} of the activity; elsewhere the motion at its edge is used."
    report.check("Coverage", done.covered > 0.8, detail)


def _describe_lesion(done: Corrected, point: np.ndarray, unit: str, report: Report) -> None:
    after = lesion_near(done.corrected, point)
    lesions = {"uncorrected": lesion_near(done.uncorrected, after.centre), "corrected": after}
    lines = {name: profiles(getattr(done, name), after.centre) for name in lesions}
    along = {"axis": np.repeat(AXES, len(OFFSETS_MM)), "offset_mm": np.tile(OFFSETS_MM, 3)}
    write_table(report.folder / "profiles.csv", along | {name: line.ravel() for name, line in lines.items()})
    report.add(
        lesion={
            n: {"centre": s.centre.tolist(), "peak": s.peak, "widths_mm": s.widths}
            for n, s in lesions.items()
        }
    )
    widths = [
        "not measured" if spot.widths[2] is None else f"{spot.widths[2]:.1f} mm" for spot in lesions.values()
    ]
    report.say(
        "At ({:.0f}, {:.0f}, {:.0f}) ".format(*after.centre)
        + f"the peak goes from {lesions['uncorrected'].peak:.4g} to {f'{after.peak:.4g} {unit}'.strip()}, "
        f"and the head-foot width from {widths[0]} to {widths[1]}."
    )
    if report.pictures:
        from respmotion.jobs.pictures.applications import draw_pet

        draw_pet(done, after.centre, lines, report.folder / "overview.png")
