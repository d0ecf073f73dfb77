import json
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from respmotion import InputError, TrackerSettings, Volume, calibrate, load_tracker, save_tracker
from respmotion.io.points import read_points
from respmotion.io.tables import write_table
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import simulate_scan
from respmotion.tracking.causes import Cause, variances_by_cause
from respmotion.values.motion import MotionModel, confidence_of

FIRST = 90  # ten sweeps


@pytest.fixture(scope="module")
def made(subject):
    return simulate_scan(
        SimulateSettings(orientation="mixed", positions=8, samples=24, pixel=3, deep_from=17), subject
    )


@pytest.fixture(scope="module")
def saved(made, tmp_path_factory):
    path = tmp_path_factory.mktemp("tracker") / "tracker.npz"
    save_tracker(calibrate(made.scan.first(FIRST), made.breath_hold(0.02)), path)
    return path


@pytest.fixture(scope="module")
def calibrated(made):
    """Gives a tracker of its own to each caller, calibrated by that method without a breath-hold."""
    once = cache(lambda method: calibrate(made.scan.first(FIRST), settings=TrackerSettings(method=method)))
    return lambda method: deepcopy(once(method))


def truth(made):
    return made.subject.trajectory(made.subject.anatomy.lesion, made.states * [1, 1, 1, 0])


def followed(tracker, made, frames, latency=0, spoil=lambda frame, image: image):
    path, confidence = [], []
    for frame in frames:
        confidence.append(
            tracker.update(spoil(frame, made.scan.slice_at(frame)), made.scan.timing.times[frame])
        )
        path.append(tracker.points(made.subject.anatomy.lesion, latency)[0])
    return np.array(path), np.array(confidence)


def errors_and_bounds(tracker, made, frames, ahead=0, target=None):
    """Of the lesion or another target, `ahead` slices after each frame."""
    target = made.subject.anatomy.lesion if target is None else target
    times, true, found = made.scan.timing.times, made.path(target), []
    for frame in frames:
        tracker.update(made.scan.slice_at(frame), times[frame])
        points, bounds = tracker.locate(target, times[frame + ahead] - times[frame])
        found.append((np.linalg.norm(points[0] - true[frame + ahead]), bounds[0]))
    return np.array(found).T


def assert_honest(errors, bounds):
    assert (errors <= bounds).mean() >= 0.9
    assert bounds.mean() <= 3 * errors.mean() + 0.5


def main_cause(tracker, made, latency=0):
    variances = variances_by_cause(tracker, made.subject.anatomy.lesion, latency)
    return max(variances, key=variances.get)


def mean_error(path, true):
    return np.linalg.norm(path - true, axis=1).mean()


def test_it_follows_quiet_and_deep_breathing_sideways_too_at_half_the_thesis_error(made, saved):
    frames, true = range(FIRST, len(made.scan)), truth(made)[FIRST:]
    path, confidence = followed(load_tracker(saved), made, frames)
    theirs = calibrate(made.scan.first(FIRST), made.breath_hold(0.02), TrackerSettings(method="aamm"))
    assert mean_error(path[:63], true[:63]) < 1
    assert mean_error(path[63:], true[63:]) < 2
    assert mean_error(path, true) < 0.5 * mean_error(followed(theirs, made, frames)[0], true)
    assert abs(path - true)[:, 0].mean() < 0.7 * abs(true - made.subject.anatomy.lesion)[:, 0].mean()
    assert (confidence[:63] > 0.5).mean() > 0.95


def test_it_needs_no_breath_hold(made, calibrated):
    path, true = (
        followed(calibrated("joint"), made, range(FIRST, 150))[0],
        truth(made)[FIRST:150],
    )
    assert mean_error(path - path.mean(0), true - true.mean(0)) < 1
    assert mean_error(path, true) < 2


def test_prediction_beats_holding_the_last_position(made, saved):
    frames, step = range(FIRST, 150), np.diff(made.scan.timing.times)[0]
    held, ahead = (followed(load_tracker(saved), made, frames, latency)[0] for latency in (0, step))
    later = truth(made)[FIRST + 1 : 151]
    assert mean_error(ahead, later) < 0.6 * mean_error(held, later)


def test_the_bound_holds_and_grows_past_the_depths_of_the_calibration(made, saved):
    tracker, frames = load_tracker(saved), np.arange(135, 200)
    errors, bounds = errors_and_bounds(tracker, made, frames)
    assert (errors <= bounds).mean() >= 0.95 and bounds.mean() < 2
    depths = made.states[frames, 0]
    assert bounds[depths > 1.4].mean() > 1.5 * bounds[(depths > 0.5) & (depths < 1)].mean()
    motion, lesion = tracker.motion(), made.subject.anatomy.lesion
    now, bound = tracker.locate(lesion)
    assert now + motion.field(0).at(now) == pytest.approx(lesion[None], abs=0.02)
    assert motion.bounds(now)[0] == pytest.approx(bound)


def test_the_bound_holds_for_a_prediction(made, saved):
    tracker = load_tracker(saved)
    assert_honest(*errors_and_bounds(tracker, made, range(FIRST, 140), ahead=3))
    assert main_cause(tracker, made, latency=0.8) == Cause.PREDICTION


def small_scan(subject, **changes):
    settings = {"orientation": "mixed", "positions": 5, "samples": 20, "pixel": 5, "seed": 3} | changes
    return simulate_scan(SimulateSettings(**settings), subject)


def test_a_shift_is_followed_reported_and_saved(subject, command, tmp_path):
    made = small_scan(subject, shift="7,-4,5", shift_at=0.7)
    write_scan(tmp_path / "scan", made.scan, 8)
    write_scan(tmp_path / "held", made.breath_hold(0.02), 8)
    write_table(tmp_path / "p.csv", dict(zip("xyz", subject.anatomy.lesion[:, None])))
    options = ("--exhale", tmp_path / "held", "--points", tmp_path / "p.csv", "--calibration", 60)
    said = command("track", tmp_path / "scan", "-o", tmp_path / "out", *options, "--save-motion")
    rows = np.loadtxt(tmp_path / "out/trajectories.csv", delimiter=",", skiprows=1)
    errors = np.linalg.norm(rows[:, 2:5] - made.path()[60:], axis=1)
    assert errors[24:].mean() < 1.5
    assert_honest(errors, rows[:, 6])
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert np.linalg.norm(np.subtract(report["shift_mm"], [7, -4, 5])) < 1.5
    assert "From frame 84 the patient shifted" in said
    # One slice does not prove a shift; and large pixels are no reason for doubt at inhale.
    low = np.array(report["low_confidence_frames"])
    assert 84 in low and (low < 84).sum() < 5
    # The slices then lie between those of the reference, which leaves some doubt for good.
    assert rows[24, 6] > 9 and rows[25:, 6].max() < 4.5
    tracker = load_tracker(tmp_path / "out/tracker.npz")
    assert tracker.locate(subject.anatomy.lesion).bounds_mm[0] == pytest.approx(rows[-1, 6])
    stored = MotionModel.from_arrays(np.load(tmp_path / "out/motion.npz"))
    assert rows[-1, 2:5] + stored.field(-1).at(rows[-1:, 2:5])[0] == pytest.approx(
        subject.anatomy.lesion, abs=0.3
    )


def test_a_shift_during_the_calibration_is_allowed_for(subject):
    made = small_scan(subject, shift="4,0,6", shift_at=0.35)
    tracker = calibrate(made.scan.first(72), made.breath_hold(0.02))
    errors, bounds = errors_and_bounds(tracker, made, range(72, 110))
    assert tracker.calibration_shift_mm == pytest.approx(np.hypot(4, 6), abs=1.5)
    assert errors.mean() < 1.2 and (errors <= bounds).mean() >= 0.9


def test_a_shift_through_a_single_slice_cannot_be_followed_and_widens_the_bound(subject):
    made = small_scan(subject, orientation="sagittal", positions=1, samples=90, shift="6,0,0", shift_at=0.7)
    tracker = calibrate(made.scan.first(50), made.breath_hold(0.02))
    errors, bounds = errors_and_bounds(tracker, made, range(50, 90), target=subject.anatomy.dome - [0, 0, 10])
    assert bounds[:12].mean() < 3 < errors[20:].min()
    assert bounds[20:].min() > 3 and bounds[20:].mean() > errors[20:].mean()


def test_breathing_through_axial_slices_fails_a_check_that_says_so(subject, command, tmp_path):
    made = small_scan(subject, orientation="axial", samples=16)
    write_scan(tmp_path / "scan", made.scan, 8)
    said = command("track", tmp_path / "scan", "-o", tmp_path / "out", exits=3)
    assert "Error bound" in said and "Motion through the slices is not seen: use sagittal" in said


@pytest.mark.parametrize(
    "spoil",
    [
        lambda voxels: np.random.default_rng(0).uniform(0, 900, voxels.shape),
        lambda voxels: 0 * voxels,
        lambda voxels: (voxels + np.roll(voxels, 25, 2)) // 2,
    ],
    ids=["noise", "blank", "ghosted by a cough"],
)
def test_spoilt_slices_are_flagged_and_teach_nothing(made, saved, spoil):
    tracker = load_tracker(saved)
    modes, frames = tracker.motion().modes.copy(), range(FIRST, FIRST + 18)
    confidence = followed(
        tracker, made, frames, spoil=lambda _, image: Volume(spoil(image.voxels), image.grid)
    )[1]
    assert (confidence < 0.5).all()
    assert np.array_equal(tracker.motion().modes, modes)
    assert mean_error(followed(tracker, made, range(108, 140))[0], truth(made)[108:140]) < 1


@pytest.mark.slow
def test_memory_is_bounded_and_quiet_breathing_is_remembered_after_long_deep_breathing(made, saved):
    tracker, clock, sizes = load_tracker(saved), made.scan.timing.times[FIRST], []
    for _ in range(7):
        for frame in range(153, 216):
            tracker.update(made.scan.slice_at(frame), clock := clock + 0.27)
        sizes.append(sum(np.size(part) for part in tracker.as_arrays().values()))
    assert sizes[-1] == sizes[-2]
    later = replace(
        made, scan=replace(made.scan, timing=replace(made.scan.timing, times=made.scan.timing.times + clock))
    )
    assert mean_error(followed(tracker, later, range(FIRST, 150))[0], truth(made)[FIRST:150]) < 1


@pytest.mark.parametrize("method", ["joint", "aamm"])
def test_a_refused_slice_changes_nothing_and_a_saved_tracker_goes_on_alike(
    made, calibrated, tmp_path, method
):
    tracker = calibrated(method)
    followed(tracker, made, range(FIRST, 100))
    save_tracker(tracker, tmp_path / "t.npz")
    image = made.scan.slice_at(100)
    with pytest.raises(InputError, match="no position of the calibration"):
        tracker.update(Volume(image.voxels, replace(image.grid, origin=image.grid.origin + 3)), 27)
    with pytest.raises(InputError, match="NaN"):
        tracker.update(Volume(image.voxels * np.nan, image.grid), 27)
    with pytest.raises(FileExistsError):
        save_tracker(tracker, tmp_path / "t.npz")
    ours, loaded = (
        followed(t, made, range(100, 110))[0] for t in (tracker, load_tracker(tmp_path / "t.npz"))
    )
    assert loaded == pytest.approx(ours, abs=1e-3)


@pytest.mark.slow
def test_aamm_beats_both_its_ablations(subject):
    settings = SimulateSettings(
        orientation="mixed", positions=9, gap=22, samples=22, pixel=5, gated=True, deep_from=14
    )
    made, errors = simulate_scan(settings, subject), []
    for ablation in ({}, {"no_adaptation": True}, {"no_crossing": True}):
        tracker = calibrate(
            made.scan.first(100), made.breath_hold(0.02), TrackerSettings(method="aamm", **ablation)
        )
        errors.append(mean_error(followed(tracker, made, range(100, len(made.scan)))[0], truth(made)[100:]))
    assert errors[0] < min(errors[1:])


@pytest.mark.parametrize("method", ["joint", "aamm"])
def test_no_estimate_depends_on_a_later_slice(subject, command, tmp_path, method):
    made = small_scan(subject, positions=2, samples=40)
    write_table(tmp_path / "p.csv", dict(zip("xyz", made.subject.anatomy.lesion[:, None])))
    for count in (100, 120):
        write_scan(tmp_path / f"scan{count}", made.scan.first(count), 8)
        options = ("--calibration", FIRST, "--points", tmp_path / "p.csv", "--method", method)
        command("track", tmp_path / f"scan{count}", "-o", tmp_path / str(count), *options)
    short, long = ((tmp_path / f"{count}/trajectories.csv").read_text().splitlines() for count in (100, 120))
    assert (len(short), short[0], short) == (11, "frame,point,x,y,z,time,bound_mm", long[:11])
    assert json.loads((tmp_path / "100/report.json").read_text())["update_ms_p95"] > 0
    *_, time, bound = short[1].split(",")
    assert float(time) == pytest.approx(made.scan.timing.times[FIRST], abs=1e-3)
    confidence = (tmp_path / "100/confidence.csv").read_text().splitlines()[1].split(",")[1]
    if method == "aamm":
        assert bound == confidence == ""
    else:
        assert float(confidence) == pytest.approx(confidence_of(float(bound)))


def test_the_command_names_what_is_wrong(scan_folder, refusal, tmp_path):
    (tmp_path / "far.csv").write_text("x,y,z\n0,0,900\n")
    assert "too short: position" in refusal("track", scan_folder, "--calibration", 20)
    assert "never reach position" in refusal("track", scan_folder, "--calibration", 3)
    assert "leave none" in refusal("track", scan_folder, "--calibration", 240)
    assert "point 0 lies outside" in refusal("track", scan_folder, "--points", tmp_path / "far.csv")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffTargets\n\nLabel;X (mm);Y (mm);Z (mm)\nGTV;1,5;-2;30\n"),
        ("a.csv", "1.5,-2,30\n"),
        ("a.csv", "x_cm,y_cm,z_cm\n0.15,-0.2,3\n"),
        ("a.csv", "label,r,a,s,defined\nF-1,-1.5,2,30,1\n"),
        ("a.fcsv", "# CoordinateSystem = 0\n# columns = id,x,y,z\nF_0,-1.5,2,30,0,0,0,1,1,1,0,F-1,,\n"),
        (
            "a.mrk.json",
            '{"markups": [{"coordinateSystem": "LPS", "controlPoints": [{"position": [1.5, -2, 30]}]}]}',
        ),
    ],
)
def test_points_are_read_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_points(tmp_path / name) == pytest.approx(np.array([[1.5, -2, 30]]))
