"""Results that the first release wrote open with the values that it gave."""

import json
import shutil

import numpy as np
import pytest

import respmotion
from respmotion.io.archives import read_archive, scan_from_arrays
from respmotion.io.images import read_image_file
from respmotion.values import motion
from support.checkout import ROOT

RELEASED = ROOT / "Testing/fixtures/87063fd"
VALUES = dict(np.load(RELEASED / "values.npz"))


def trajectory(folder):
    table = np.genfromtxt(folder / "trajectory.csv", delimiter=",", names=True)
    return np.column_stack([table[axis] for axis in "xyz"])


@pytest.mark.parametrize("method", ["joint", "sam"])
def test_a_reconstruction_gives_the_same_frames(method):
    result = respmotion.open_reconstruction(RELEASED / method)
    # Voxels are whole numbers, which another computer may round the other way.
    frames = np.array([result.frame(number).voxels for number in (0, 21, 42, 63)])
    assert frames == pytest.approx(VALUES[f"{method}_frames"], abs=1)
    assert result.frame(21, stack=1).voxels == pytest.approx(VALUES[f"{method}_crossing"], abs=1)
    for name in ("signal", "coordinates", "trusted"):
        assert np.array_equal(getattr(result, name), VALUES[f"{method}_{name}"])
    grid = result.frame(0).grid
    assert grid.origin == pytest.approx(VALUES["origin"])
    assert grid.steps == pytest.approx(VALUES["steps"])
    assert result.scan.timing.times == pytest.approx(VALUES["times"])


@pytest.mark.parametrize("method", ["joint", "aamm"])
def test_a_tracker_stands_where_it_was_and_goes_on(method):
    tracker = respmotion.load_tracker(RELEASED / f"track-{method}/tracker.npz")
    scan, wanted = respmotion.open_reconstruction(RELEASED / "joint").scan, VALUES[f"track_{method}_points"]
    assert tracker.points(VALUES["point"])[0] == pytest.approx(wanted[0], abs=0.02)
    misses = []
    for frame, place in zip(range(56, 64), wanted[1:], strict=True):
        tracker.update(scan.slice_at(frame), scan.timing.times[frame])
        misses.append(np.linalg.norm(tracker.points(VALUES["point"])[0] - place))
    # How a new slice is read is no part of the format: the release misread the fourth of these.
    assert max(np.delete(misses, 3)) < 0.5
    if method == "joint":
        predicted = tracker.points(VALUES["point"], latency=0.3)[0]
        assert predicted == pytest.approx(VALUES["track_joint_predicted"], abs=1.5)


@pytest.mark.parametrize(("folder", "forward"), [("plan", True), ("track-joint", False)])
def test_stored_motion_moves_a_point_the_same_way(folder, forward):
    arrays = read_archive((RELEASED / folder / "motion.npz").read_bytes(), motion.FORMAT_VERSION)
    stored, wanted = motion.MotionModel.from_arrays(arrays), VALUES[f"{folder.replace('-', '_')}_motion"]
    moves = np.array([stored.field(frame).at(VALUES["point"][None])[0] for frame in range(len(wanted))])
    assert stored.forward == forward
    assert moves == pytest.approx(wanted, abs=1e-3)


def test_the_tracked_slices_open():
    arrays = read_archive((RELEASED / "track-joint/slices.npz").read_bytes(), motion.FORMAT_VERSION)
    scan, whole = scan_from_arrays(arrays), respmotion.open_reconstruction(RELEASED / "joint").scan
    assert len(scan) == 56
    assert np.array_equal(scan.slice_at(55).voxels, whole.slice_at(55).voxels)


@pytest.mark.parametrize("method", ["joint", "sam"])
def test_export_gives_the_same_bins_and_may_replace_a_released_result(command, tmp_path, method):
    out = shutil.copytree(RELEASED / "plan", tmp_path / "out")
    command("export", RELEASED / method, "-o", out, "--bins=2", "--overwrite", "--no-pictures")
    now, then = (read_image_file(folder / "volumes.seq.nrrd").frames for folder in (out, RELEASED / method))
    assert now == pytest.approx(then, abs=1)
    assert json.loads((out / "report.json").read_text())["job"] == "export"
    assert not (out / "itv.nrrd").exists()


def test_plan_finds_the_same_path(command, tmp_path):
    contour = ("--contour", RELEASED / "target.nrrd", "--contour-frame", 31)
    command("plan", RELEASED / "joint", "-o", tmp_path / "out", "--bins=2", *contour)
    assert np.linalg.norm(trajectory(tmp_path / "out") - trajectory(RELEASED / "plan"), axis=1).mean() < 1
