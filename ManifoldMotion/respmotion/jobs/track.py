"""A recorded scan, replayed through the streaming tracker."""

import time
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.archives import scan_as_arrays, write_archive
from respmotion.io.images import write_volume
from respmotion.io.points import read_points
from respmotion.io.scans import read_scan
from respmotion.io.tables import write_table
from respmotion.jobs.polarity import check_polarity
from respmotion.jobs.report import Report
from respmotion.jobs.track_checks import Review
from respmotion.jobs.wording import in_one_line
from respmotion.progress import track
from respmotion.settings.track import TrackSettings
from respmotion.states import LOW_CONFIDENCE
from respmotion.tracking.base import Tracker, require_inside
from respmotion.tracking.breaths import calibration_length
from respmotion.tracking.calibration import calibrate
from respmotion.tracking.joint import JointTracker
from respmotion.tracking.store import save_tracker
from respmotion.values import SliceScan, motion


def run(source: Path, settings: TrackSettings, report: Report) -> None:
    with report.timed("read"):
        points = read_points(settings.points) if settings.points else None
        scan, exhale = read_scan(source, settings), read_scan(settings.exhale) if settings.exhale else None
    report.add(inputs=scan.summary(), method=settings.method)
    report.say(in_one_line(scan.summary()), *scan.summary()["notes"])
    if points is None:
        points = scan.stacks[0].grid.centre[None]
        report.say("No points were given, so the middle of the slices was followed.")
    if len(scan.stacks) == 1:
        report.say("No slice crosses the others, so motion through them is only roughly known.")
    require_inside(points, scan.stacks[0].grid)
    first = settings.calibration or calibration_length(scan)
    if first >= len(scan):
        raise InputError(f"--calibration: {first} slices leave none of the scan's {len(scan)} to track")
    if len(unseen := np.setdiff1d(scan.position_of, scan.position_of[:first])):
        raise InputError(f"the calibration is too short: its {first} slices never reach position {unseen[0]}")
    with report.timed("calibrate"):
        tracker = calibrate(scan.first(first), exhale, settings)
    if tracker.polarity:
        check_polarity(tracker.polarity, report)
    with report.timed("track"):
        _replay(tracker, scan, range(first, len(scan)), points, settings, report)
    write_volume(report.folder / "exhale.nrrd", tracker.exhale.unsorted(0))
    save_tracker(tracker, report.folder / "tracker.npz")


def _replay(
    tracker: Tracker,
    scan: SliceScan,
    frames: range,
    points: np.ndarray,
    settings: TrackSettings,
    report: Report,
) -> None:
    times, recording = scan.timing.slice_times, motion.Recording()
    review = Review(tracker, points, settings.latency) if isinstance(tracker, JointTracker) else None
    nodes = tracker.motion().grid
    found, seconds = [], []
    for frame in track(frames, "Tracking"):
        start = time.perf_counter()
        tracker.update(scan.slice_at(frame), None if times is None else times[frame])
        found.append(tracker.locate(points, settings.latency))
        seconds.append(time.perf_counter() - start)
        if review:
            review.note(found[-1].bounds_mm)
        if settings.save_motion:
            # The tracker's own nodes move with the patient.
            recording.add(tracker.field(settings.latency).on(nodes))
    paths, bounds = (np.array(part) for part in zip(*found))
    confidence = motion.confidence_of(bounds.max(1))
    _write_paths(report.folder, frames, times, paths, bounds)
    write_table(report.folder / "confidence.csv", {"frame": frames, "confidence": _or_empty(confidence)})
    if settings.save_motion:
        write_archive(report.folder / "motion.npz", recording.finished().as_arrays(), motion.FORMAT_VERSION)
        slices = scan_as_arrays(scan) | {"confidence": confidence, "bound_mm": bounds.max(1)}
        write_archive(report.folder / "slices.npz", slices, motion.FORMAT_VERSION)

    slowest = 1000 * float(np.percentile(seconds, 95))
    furthest = np.linalg.norm(paths - points, axis=2).max()
    report.add(calibration=frames.start, update_ms_p95=round(slowest, 2), points=points.tolist())
    report.say(
        f"Followed {len(frames)} slices, 95% within {slowest:.0f} ms. Targets moved up to {furthest:.1f} mm."
    )
    if review is None:
        for check in ("Confidence", "Error bound"):
            report.check(check, None, f"{settings.method} gives none.")
        return
    low = np.array(frames)[confidence < LOW_CONFIDENCE]
    report.add(mean_bound_mm=round(float(bounds.mean()), 2), low_confidence_frames=low.tolist())
    report.say(f"The error bound (95%) is {bounds.mean():.1f} mm on average.")
    if len(low):
        report.say(
            f"{len(low)} of {len(frames)} estimates have a low confidence, the first at frame {low[0]}."
        )
    review.report_to(report, frames)


def _write_paths(
    folder: Path, frames: range, times: np.ndarray | None, paths: np.ndarray, bounds: np.ndarray
) -> None:
    """`paths` is (frame, point, 3) and `bounds` (frame, point)."""
    frame_of_row, point_of_row = np.indices(bounds.shape).reshape(2, -1)
    frame_of_row += frames.start
    columns = {"frame": frame_of_row, "point": point_of_row} | dict(zip("xyz", paths.reshape(-1, 3).T))
    time_of_row = np.full(bounds.size, np.nan) if times is None else times[frame_of_row]
    measured = {"time": _or_empty(time_of_row), "bound_mm": _or_empty(bounds.ravel())}
    write_table(folder / "trajectories.csv", columns | measured)


def _or_empty(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]
