"""Cines of one slice, which have no other position to be aligned with."""

import numpy as np
import pytest

from respmotion import InputError, calibrate, reconstruct
from respmotion.simulation.export import write_scan
from respmotion.tracking.breaths import calibration_length
from support.scans import imaged, planes_of, states_of

TIMES = 0.2 * np.arange(170)
BREATHS = np.sin(TIMES * np.pi / 3.6) ** 4


def cine(subject, depths, orientation="sagittal"):
    states = states_of(depths)
    states[:, 3] = np.sin(TIMES * 2 * np.pi / 0.9)
    return imaged(subject, planes_of(subject, orientation, 1, pixel=4), states, TIMES), states


def test_ordinary_breaths_keep_their_depth_beside_sighs(subject):
    depths = BREATHS * np.where(np.isin(TIMES // 3.6, (1, 6)), 1.4, 0.55)
    signal = reconstruct(cine(subject, depths)[0]).signal
    assert abs(np.polyval(np.polyfit(signal, depths, 1), signal) - depths).max() < 0.08


@pytest.mark.parametrize("orientation", ["sagittal", "coronal"])
@pytest.mark.parametrize("held_at", [0, 1], ids=["at exhale", "at inhale"])
def test_a_calibration_waits_out_a_pause(subject, failed_checks, tmp_path, orientation, held_at):
    depths = np.where(7.2 + 1.8 * held_at > TIMES, held_at, BREATHS)
    scan, states = cine(subject, depths, orientation)
    with pytest.raises(InputError, match="no breathing in and out"):
        calibrate(scan.first(30))
    target, plane = subject.anatomy.dome - [0, 0, 10], scan.positions[0].plane
    target += plane.normal * ((plane.origin - target) @ plane.normal)
    (tmp_path / "p.csv").write_text("x,y,z\n" + ",".join(map(str, target)))
    write_scan(tmp_path / "cine", scan, 8)
    failed = failed_checks(
        "track", tmp_path / "cine", "--points", tmp_path / "p.csv", output=tmp_path / "out"
    )
    # The target also moves forward, which a coronal slice cannot see.
    assert failed <= ({"Error bound"} if orientation == "coronal" else set())
    rows = np.genfromtxt(tmp_path / "out/trajectories.csv", delimiter=",", names=True)
    true = subject.trajectory(target, states)[rows["frame"].astype(int)]
    errors = np.column_stack([rows[axis] for axis in "xyz"]) - true
    assert len(rows) > 70 and abs(errors[:, 2]).mean() < 1.5
    assert np.mean(np.linalg.norm(errors, axis=1) <= rows["bound_mm"]) >= 0.9


@pytest.mark.parametrize("length", [None, 40, 90, 130])
def test_no_length_of_calibration_disables_tracking(subject, length):
    scan, states = cine(subject, 1.6 * BREATHS)
    length = length or calibration_length(scan)
    tracker, target = calibrate(scan.first(length)), subject.anatomy.dome - [0, 0, 10]
    for frame in range(length, length + 30):
        # At inhale, unseen motion through the slice lowers the confidence.
        assert tracker.update(scan.slice_at(frame), TIMES[frame]) > (0.25 if BREATHS[frame] > 0.3 else 0.6)
        assert abs(tracker.points(target) - subject.trajectory(target, states[[frame]]))[0, 2] < 2.5


@pytest.mark.parametrize("held_at", [0, 1.5], ids=["at exhale", "deeper than any breath"])
def test_a_long_pause_is_no_change_of_the_picture(subject, held_at):
    result = reconstruct(cine(subject, np.where(TIMES < 18, held_at, BREATHS))[0])
    assert result.findings["changed_at_frame"] is None and not result.findings["shifts"]
