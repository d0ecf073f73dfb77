"""What treatment planning needs of a reconstruction."""

from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.archives import write_archive
from respmotion.io.dicom.derived import DerivedSeries, file_holding
from respmotion.io.images import VOLUME_ENDINGS, write_volume
from respmotion.io.sequences import ENDINGS, write_sequence
from respmotion.io.series import read_one_volume
from respmotion.io.tables import write_table
from respmotion.jobs.export import write_bins
from respmotion.jobs.masks import check_drawn_on, millilitres
from respmotion.jobs.motion import check_bounds, say_disturbances
from respmotion.jobs.report import Report
from respmotion.progress import track
from respmotion.reconstruction.bins import Bins, sort_into_bins
from respmotion.reconstruction.contour import CarriedContour, carry_contour, grown_to_hold, on_lattice
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.reconstruct import PlanSettings
from respmotion.values import Grid, Volume, VolumeSeries, motion
from respmotion.values.motion import TOLERATED_BOUND_MM

_DEPTHS = 10  # bins of the summary volumes
_MOSTLY_IMAGED = 0.8
_ANOTHER_PLACE_MM = 3.0


def run(folder: Path, settings: PlanSettings, report: Report) -> None:
    _require_drawn_on(settings)
    result = open_reconstruction(folder)
    report.inherit(folder, every_frame=bool(settings.contour))
    if (settings.contour_frame or 0) >= len(result):
        raise InputError(f"--contour-frame: the frames run from 0 to {len(result) - 1}")
    contour = read_one_volume(settings.contour) if settings.contour else None
    derived = DerivedSeries(file_holding(settings.dicom_of, result.scan)) if settings.dicom_of else None
    report.add(inputs=result.scan.summary(), method=result.method)
    bins = write_bins(result, settings, report)
    # From depths whatever the binning, since phase bins average the deepest breaths away.
    by_depth = sort_into_bins(result, _DEPTHS)
    depths = list(by_depth.volumes())
    volumes = _summary_volumes(by_depth, depths)
    if contour:
        with report.timed("contour"):
            drawn_on = _drawn_on(settings, bins, by_depth)
            carried = carry_contour(result, contour, drawn_on)
            _check(carried, drawn_on, by_depth, depths, report)
            volumes |= _write_contours(carried, contour.grid, bins, settings, report)
    for name, volume in volumes.items():
        write_volume(report.folder / (name + VOLUME_ENDINGS[settings.format]), volume)
    if derived:
        series, method = bins.volumes(), f"Reconstructed from free-breathing slices by {result.method}"
        for n in track(range(len(series)), "Writing DICOM"):
            derived.write(report.folder / f"dicom/{n:02}", series[n], f"4D MRI {bins.names[n]}", method, n)
        report.say(f"The folder dicom holds {len(series)} series, one a bin.")


def _require_drawn_on(settings: PlanSettings) -> None:
    named = settings.contour_bin
    if settings.contour and (settings.contour_frame is None) == (named is None):
        raise InputError(
            "--contour needs one of --contour-frame, the frame that it was drawn on, "
            "and --contour-bin, if that was exhale, inhale or a bin"
        )
    if named not in (None, "exhale", "inhale", *map(str, range(settings.bins))):
        raise InputError(f"--contour-bin: '{named}' is neither exhale, inhale nor 0 to {settings.bins - 1}")


def _drawn_on(settings: PlanSettings, bins: Bins, by_depth: Bins) -> np.ndarray:
    """The frames that stand for the volume that the contour was drawn on."""
    if settings.contour_bin is None:
        return np.array([settings.contour_frame])
    if settings.contour_bin.isdecimal():
        return bins.members[int(settings.contour_bin)]
    return by_depth.members[0 if settings.contour_bin == "exhale" else -1]


def _summary_volumes(by_depth: Bins, volumes: list[Volume]) -> dict[str, Volume]:
    voxels, grid = np.array([volume.voxels for volume in volumes]), volumes[0].grid
    time_spent = np.array([len(frames) for frames in by_depth.members], np.float32)
    return {
        "exhale": volumes[0],
        "inhale": volumes[-1],
        "mean": Volume(np.tensordot(time_spent / time_spent.sum(), voxels, 1).astype(np.float32), grid),
        "mip": Volume(voxels.max(0), grid),
    }


def _check(
    carried: CarriedContour, drawn_on: np.ndarray, by_depth: Bins, depths: list[Volume], report: Report
) -> None:
    report.check(
        "Contour is imaged",
        carried.imaged >= _MOSTLY_IMAGED,
        f"{1 - carried.imaged:.0%} of it lies or moves outside the slices, where its motion is not measured.",
    )
    findings = by_depth.result.findings
    largest = max(carried.bound_parts, key=carried.bound_parts.__getitem__)
    on_corrupt = np.isin(drawn_on, findings.get("corrupt_frames", [])).all()
    check_bounds(carried.bound_mm, findings, "drawn" if on_corrupt else largest, report, "the contour")
    path = carried.trajectory - carried.centre
    names = ["exhale (--contour-bin exhale)", *by_depth.names[1:-1], "inhale (--contour-bin inhale)"]
    # Within its bound, a volume that fits better says as much of the frame's state as of the contour.
    apart_mm = max(_ANOTHER_PLACE_MM, float(np.median(carried.bound_mm)))
    elsewhere = [
        (name, volume)
        for name, volume, frames in zip(names, depths, by_depth.members)
        if np.linalg.norm(path[frames].mean(0)) > apart_mm
    ]
    direction = np.linalg.svd(path - path.mean(0), full_matrices=False)[2][0]
    named = by_depth.result.typical_of(drawn_on)
    check_drawn_on(report, "Contour fits its frame", carried.drawn, named, elsewhere, direction)


def _write_contours(
    carried: CarriedContour, given_on: Grid, bins: Bins, settings: PlanSettings, report: Report
) -> dict[str, Volume]:
    union, path = carried.union(), carried.trajectory
    # A contour on the volumes' own grid comes back on it. Any other grid may be a whole CT's, and is cropped.
    grid = union.grid
    if given_on.matches(bins.result.scan.stacks[0].grid):
        grid = grown_to_hold(given_on, union)
    in_bins = VolumeSeries(
        len(bins.members), lambda n: on_lattice(carried.in_state_of(bins.members[n]), grid)
    )
    write_sequence(report.folder / f"contours{ENDINGS[settings.format]}", in_bins, "bin")
    times = bins.result.scan.timing.times
    columns = {"time": [""] * len(path) if times is None else times, "bound_mm": carried.bound_mm}
    write_table(
        report.folder / "trajectory.csv", {"frame": range(len(path))} | dict(zip("xyz", path.T)) | columns
    )
    write_archive(report.folder / "motion.npz", carried.motion.as_arrays(), motion.FORMAT_VERSION)
    whole, usual = (
        np.ptp(path[carried.extremes], axis=0),
        np.ptp(np.percentile(path, [2.5, 97.5], axis=0), axis=0),
    )
    drawn_ml, itv_ml = millilitres(carried.drawn), millilitres(union)
    report.add(
        contour={
            "centre": carried.centre.tolist(),
            "range_mm": whole.tolist(),
            "usual_range_mm": usual.tolist(),
            "bound_mm": float(np.median(carried.bound_mm)),
            "ml": drawn_ml,
            "itv_ml": itv_ml,
        }
    )
    report.say(
        "The contour moves {:.1f} mm left-right, {:.1f} mm front-back and {:.1f} mm head-foot".format(*whole)
        + " ({:.1f}, {:.1f} and {:.1f} mm for 95% of the time).".format(*usual),
        f"It holds {drawn_ml:.1f} ml, and its union over all frames (ITV) {itv_ml:.1f} ml.",
    )
    if (usual_bound := np.median(carried.bound_mm)) <= TOLERATED_BOUND_MM:  # or else a failed check says so
        report.say(f"Its position is known to within {usual_bound:.1f} mm in a usual frame.")
    say_disturbances(bins.result.findings, report)
    if bins.result.findings.get("shifts"):
        report.say(
            "The range and the ITV include the shift; --keep-frames in reconstruct would leave it out."
        )
    return {"contour": on_lattice(carried.drawn, grid), "itv": on_lattice(union, grid)}
