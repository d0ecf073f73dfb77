from dataclasses import replace
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.gates import GateTable, dicom_gating, read_gate_table
from respmotion.io.images import VOLUME_ENDINGS, write_field, write_volume
from respmotion.io.series import read_series
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.motion.series.fit import from_frame
from respmotion.parallel import each
from respmotion.pet.bound import centre_bound
from respmotion.pet.lesion import AXES, OFFSETS_MM, lesion_near, most_gained, profiles
from respmotion.pet.method import Corrected, correct_pet, imaged_by
from respmotion.reconstruction.bins import sort_into_bins
from respmotion.reconstruction.methods import with_motion
from respmotion.reconstruction.store import MANIFEST, open_reconstruction
from respmotion.settings.pet import PetSettings
from respmotion.values import Grid, VolumeSeries
from respmotion.values.motion import MotionModel

_TO_RAS = np.array([-1, -1, 1])  # only to tell the user where Slicer shows a point
_MOTION_LEFT = 0.35  # of what the gates showed
_HARMLESS_MM = 1.0  # RMS: it widens a lesion of 8 mm by 4%
_COVERED = 0.8
_KEPT_BYTES = 1e9  # of gates, so that the lesion's bound need not read them again


def run(source: Path, settings: PetSettings, report: Report) -> None:
    if settings.motion is None:
        raise InputError("--motion is needed: a gated MR or CT series, or a reconstruction")
    with report.timed("read"):
        gates = read_series(source, settings.series)
        count, point = len(gates.frames), _point(settings.point, gates.frames[0].grid)
        table = read_gate_table(settings.gates, count) if settings.gates else None
        in_headers, unit, in_counts = (
            dicom_gating(gates.dicom_files) if gates.dicom_files else (None, "", None)
        )
        motion, in_bins, reference = _motion(settings.motion, count, table, settings, report)
    known = {
        "the gate table": table.durations if table else None,
        "their headers": in_headers,
        "the bins": in_bins,
    }
    origin = next((name for name, durations in known.items() if durations is not None), "")
    with report.timed("correct"):
        frames = gates.frames.kept(_KEPT_BYTES)
        done = correct_pet(frames, motion, known.get(origin), reference, in_counts)
    report.add(
        inputs=gates.summary(), reference_frame=done.reference, weights=done.weights.tolist(), unit=unit
    )
    weighting = f"weighted by the durations in {origin}" if done.by_duration else "weighted equally"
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
            lambda n: write_field(report.folder / f"fields/{n:03}.nrrd", done.motion.field(n).on(grid)),
            range(count),
        )
    _check(done, point is None or bool(imaged_by(motion).holds(point)), report)
    _describe_lesion(
        frames, done, most_gained(done.corrected, done.uncorrected) if point is None else point, unit, report
    )


def _point(text: str | None, grid: Grid) -> np.ndarray | None:
    if text is None:
        return None
    try:
        point = np.array(text.replace(",", " ").split(), float).reshape(3)
    except ValueError:
        raise InputError(f"--point: '{text}' is not x,y,z") from None
    if not grid.holds(point):
        raise InputError(
            "--point lies outside the PET image; it is in LPS mm, whose x and y are Slicer's -R and -A"
        )
    return point


def _motion(
    path: Path, count: int, table: GateTable | None, settings: PetSettings, report: Report
) -> tuple[VolumeSeries | MotionModel, np.ndarray | None, str]:
    """The motion of each gate; the time that each stands for, where that follows from it; and the reference."""
    if not (path / MANIFEST).is_file():
        return read_series(path).frames, None, settings.reference
    result = open_reconstruction(path)
    report.inherit(path)
    if table and table.windows is not None:
        if (times := result.scan.timing.slice_times) is None:
            raise InputError(
                "--gates has times, but the reconstruction has none for its slices; use --binning"
            )
        members = [table.frames_in(gate, times, result.scan.timing.start) for gate in range(count)]
        durations = None
    elif settings.binning == "none":
        raise InputError(
            "to take motion from a reconstruction, give the gates' times with --gates, or their --binning"
        )
    else:
        members = sort_into_bins(result, max(count, 2), settings.binning).members
        durations = np.array([len(frames) for frames in members])
    gate = _reference_gate(settings.reference, np.array([result.signal[frames].mean() for frames in members]))
    motion = with_motion(result).motion
    assert motion is not None
    weights = np.array([motion.weights[frames].mean(0) for frames in members])
    model = from_frame(replace(motion, weights=weights, uncertainty=None), gate)
    return replace(model, reference=result.typical_of(members[gate])), durations, str(gate)


def _reference_gate(wanted: str, depths: np.ndarray) -> int:
    """A reconstruction already knows its exhale."""
    if not wanted.isdecimal():
        place = {"end-exhale": 0, "median": len(depths) // 2, "end-inhale": -1}[wanted]
        return int(np.argsort(depths, kind="stable")[place])
    if int(wanted) >= len(depths):
        raise InputError(f"--reference: there are only the gates 0 to {len(depths) - 1}")
    return int(wanted)


def _check(done: Corrected, point_is_shown: bool, report: Report) -> None:
    # No check: activity rightly enters and leaves the image as the organs are moved.
    change = done.corrected.voxels.sum(dtype=float) / (done.uncorrected.voxels.sum(dtype=float) or 1) - 1
    before, after = done.motion_mm
    report.add(
        activity_change_percent=100 * float(change),
        left_out=done.left_out.tolist(),
        motion_rms_mm={"uncorrected": before, "corrected": after},
    )
    detail = "Every gate holds the usual activity."
    if len(done.left_out):
        numbers = ", ".join(map(str, done.left_out))
        detail = f"Left out, as empty or far from the usual activity: gate {numbers} (counted from 0)."
    report.check("Usable gates", not len(done.left_out), detail, essential=False)
    report.check(
        "Gates agree better",
        after <= max(_MOTION_LEFT * before, _HARMLESS_MM),
        f"Head-foot motion between the gates goes from {before:.1f} to {after:.1f} mm RMS, "
        f"and their variance to {done.disagreement:.0%} of what it was.",
    )
    detail = f"The motion series shows {done.covered:.0%} of the activity"
    if not point_is_shown:
        detail += ", but not --point"
    report.check(
        "Coverage",
        done.covered > _COVERED and point_is_shown,
        f"{detail}; elsewhere the motion at its edge is used.",
    )


def _in_words(point: np.ndarray) -> str:
    return "({}, {}, {}) mm".format(*np.rint(point).astype(int))


def _describe_lesion(
    gates: VolumeSeries, done: Corrected, point: np.ndarray, unit: str, report: Report
) -> None:
    after = lesion_near(done.corrected, point)
    lesions = {"uncorrected": lesion_near(done.uncorrected, after.centre), "corrected": after}
    # The uncorrected spot is a smear over the whole breath, and no estimate of a place.
    bounds = {"uncorrected": None, "corrected": centre_bound(gates, done, after.centre)}
    lines = {name: profiles(getattr(done, name), after.centre) for name in lesions}
    along = {"axis": np.repeat(AXES, len(OFFSETS_MM)), "offset_mm": np.tile(OFFSETS_MM, 3)}
    write_table(report.folder / "profiles.csv", along | {name: line.ravel() for name, line in lines.items()})
    report.add(
        lesion={
            n: {
                "centre": s.centre.tolist(),
                "centre_ras": (s.centre * _TO_RAS).tolist(),
                "bound_mm": bounds[n],
                "peak": s.peak,
                "widths_mm": s.widths,
            }
            for n, s in lesions.items()
        }
    )
    widths = [
        "not measured" if spot.widths[2] is None else f"{spot.widths[2]:.1f} mm" for spot in lesions.values()
    ]
    report.say(
        f"At RAS {_in_words(after.centre * _TO_RAS)}, which is LPS {_in_words(after.centre)}, "
        f"the peak goes from {lesions['uncorrected'].peak:.4g} to {f'{after.peak:.4g} {unit}'.strip()}, "
        f"and the head-foot width from {widths[0]} to {widths[1]}. "
        f"Its place is known to within {bounds['corrected']:.1f} mm."
    )
    if report.pictures:
        from respmotion.jobs.pictures.applications import draw_pet

        draw_pet(done, after.centre, lines, report.folder / "overview.png")
