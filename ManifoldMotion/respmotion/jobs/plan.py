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
from respmotion.jobs.report import Report
from respmotion.progress import track
from respmotion.reconstruction.bins import Bins, sort_into_bins
from respmotion.reconstruction.contour import carry_contour
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.reconstruct import PlanSettings
from respmotion.values import Volume, VolumeSeries, motion


def run(folder: Path, settings: PlanSettings, report: Report) -> None:
    if settings.contour and settings.contour_frame is None:
        raise InputError("--contour needs --contour-frame, the frame that it was drawn on")
    result = open_reconstruction(folder)
    if (settings.contour_frame or 0) >= len(result):
        raise InputError(f"--contour-frame: the frames run from 0 to {len(result) - 1}")
    derived = (
        DerivedSeries(file_holding(settings.dicom_of, result.scan.positions[0]))
        if settings.dicom_of
        else None
    )
    report.add(inputs=result.scan.summary(), method=result.method)
    bins = write_bins(result, settings, report)
    volumes = _summary_volumes(bins)
    if settings.contour:
        with report.timed("contour"):
            volumes |= _carry(bins, read_one_volume(settings.contour), settings, report)
    for name, volume in volumes.items():
        write_volume(report.folder / (name + VOLUME_ENDINGS[settings.format]), volume)
    if derived:
        series, method = bins.volumes(), f"Reconstructed from free-breathing slices by {result.method}"
        for n in track(range(len(series)), "Writing DICOM"):
            derived.write(report.folder / f"dicom/{n:02}", series[n], f"4D MRI {bins.names[n]}", method, n)
        report.say(f"The folder dicom holds {len(series)} series, one a bin.")


def _summary_volumes(bins: Bins) -> dict[str, Volume]:
    """From depths whatever the binning, since phase bins average the deepest breaths away."""
    by_depth = sort_into_bins(bins.result, 10)
    volumes = list(by_depth.volumes())
    voxels, grid = np.array([volume.voxels for volume in volumes]), volumes[0].grid
    time_spent = np.array([len(frames) for frames in by_depth.members], np.float32)
    return {
        "exhale": volumes[0],
        "inhale": volumes[-1],
        "mean": Volume(np.tensordot(time_spent / time_spent.sum(), voxels, 1).astype(np.float32), grid),
        "mip": Volume(voxels.max(0), grid),
    }


def _carry(bins: Bins, contour: Volume, settings: PlanSettings, report: Report) -> dict[str, Volume]:
    result = bins.result
    carried = carry_contour(result, contour, settings.contour_frame or 0)
    union, path = carried.union(), carried.trajectory
    in_bins = VolumeSeries(len(bins.members), lambda n: carried.in_state_of(bins.members[n]))
    write_sequence(report.folder / f"contours{ENDINGS[settings.format]}", in_bins, "bin")
    write_table(report.folder / "trajectory.csv", {"frame": range(len(path))} | dict(zip("xyz", path.T)))
    write_archive(report.folder / "motion.npz", carried.motion.as_arrays(), motion.FORMAT_VERSION)
    whole, usual = (
        np.ptp(path[carried.extremes], axis=0),
        np.ptp(np.percentile(path, [2.5, 97.5], axis=0), axis=0),
    )
    drawn_ml, itv_ml = (
        int(v.voxels.sum()) * abs(np.linalg.det(v.grid.steps)) / 1000 for v in (carried.drawn, union)
    )
    report.add(
        contour={
            "range_mm": whole.tolist(),
            "usual_range_mm": usual.tolist(),
            "ml": drawn_ml,
            "itv_ml": itv_ml,
        }
    )
    report.say(
        "The contour moves {:.1f} mm left-right, {:.1f} mm front-back and {:.1f} mm head-foot".format(*whole)
        + " ({:.1f}, {:.1f} and {:.1f} mm for 95% of the time).".format(*usual),
        f"It holds {drawn_ml:.1f} ml, and its union over all frames (ITV) {itv_ml:.1f} ml.",
    )
    return {"contour": carried.drawn, "itv": union}
