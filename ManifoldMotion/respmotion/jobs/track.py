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
from respmotion.jobs.wording import in_one_line
from respmotion.progress import track
from respmotion.settings.track import TrackSettings
from respmotion.states import LOW_CONFIDENCE
from respmotion.tracking.base import Tracker, require_inside
from respmotion.tracking.breaths import calibration_length
from respmotion.tracking.calibration import calibrate
from respmotion.tracking.store import save_tracker
from respmotion.values import SliceScan, motion

_MOST_DOUBTFUL = 0.1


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
    paths, confidences, seconds = [], [], []
    for frame in track(frames, "Tracking"):
        start = time.perf_counter()
        confidences.append(tracker.update(scan.slice_at(frame), None if times is None else times[frame]))
        paths.append(tracker.points(points, settings.latency))
        seconds.append(time.perf_counter() - start)
        if settings.save_motion:
            recording.add(tracker.field(settings.latency))
    numbers = {"frame": np.repeat(frames, len(points)), "point": np.tile(range(len(points)), len(frames))}
    write_table(report.folder / "trajectories.csv", numbers | dict(zip("xyz", np.vstack(paths).T)))
    write_table(report.folder / "confidence.csv", {"frame": frames, "confidence": confidences})
    if settings.save_motion:
        write_archive(report.folder / "motion.npz", recording.finished().as_arrays(), motion.FORMAT_VERSION)
        sure = np.array(confidences, float)
        write_archive(
            report.folder / "slices.npz", scan_as_arrays(scan) | {"confidence": sure}, motion.FORMAT_VERSION
        )
    slowest, furthest = (
        1000 * float(np.percentile(seconds, 95)),
        np.linalg.norm(np.array(paths) - points, axis=2).max(),
    )
    report.add(calibration=frames.start, update_ms_p95=round(slowest, 2), points=points.tolist())
    report.say(
        f"Followed {len(frames)} slices, 95% within {slowest:.0f} ms. Targets moved up to {furthest:.1f} mm."
    )
    if None in confidences:
        report.check("Confidence", None, f"{settings.method} gives none.")
        return
    low = np.array(frames)[np.array(confidences) < LOW_CONFIDENCE]
    report.add(low_confidence_frames=low.tolist())
    detail = f"{len(low)} of {len(frames)} estimates have a low confidence" + (
        f", the first at frame {low[0]}." if len(low) else "."
    )
    report.check("Confidence", passed := len(low) <= _MOST_DOUBTFUL * len(frames), detail)
    if passed and len(low):
        report.say(detail)
