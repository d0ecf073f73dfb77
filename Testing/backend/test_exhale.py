"""Exhale and inhale are never swapped in silence."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from respmotion import (
    AlignSettings,
    FusionSettings,
    GatingSettings,
    InputError,
    TrackerSettings,
    calibrate,
    compound,
    hold_breath,
    open_reconstruction,
    read_series,
    read_volume,
    reconstruct,
    write_volume,
)
from respmotion.io.sequences import write_sequence
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import ultrasound
from respmotion.simulation.breathing import breathing, one_breath
from respmotion.states.continuity import read_by_neighbours
from respmotion.states.depth import slice_depths
from respmotion.values import Grid, Volume, VolumeSeries
from support.scans import imaged, planes_of, states_of


def follows(signal, truth):
    return np.corrcoef(signal, truth)[0, 1]


def resting_at_inhale(times):
    return 1 - np.sin(times * np.pi / 3.7) ** 4


@pytest.mark.parametrize("lift", [0, 6], ids=["supine", "prone"])
@pytest.mark.parametrize(
    ("orientation", "count"), [("sagittal", 3), ("coronal", 3), ("axial", 5), ("axial", 1)]
)
def test_slices_show_inhale_however_the_patient_lies_and_rests(subject, orientation, count, lift):
    times = 0.29 * np.arange(max(20 * count, 50))
    depths = resting_at_inhale(times)
    scan = imaged(subject, planes_of(subject, orientation, count), states_of(depths), times, lift)
    result = reconstruct(scan)
    assert follows(result.signal, depths) > 0.95
    assert result.findings["polarity"]["cue"]


def test_the_thesis_methods_and_both_trackers_follow_the_same_rule(subject):
    times = 0.29 * np.arange(60)
    depths = resting_at_inhale(times)
    scan = imaged(subject, planes_of(subject, "sagittal", 3), states_of(depths), times, lift=6)
    assert follows(reconstruct(scan, AlignSettings(method="sam")).signal, depths) > 0.8
    ends = imaged(subject, planes_of(subject, "sagittal", 1), states_of([0, 1]), lift=6).positions[0].images
    for method in ("joint", "aamm"):
        tracker = calibrate(scan, settings=TrackerSettings(method=method, no_crossing=method == "aamm"))
        from_exhale, from_inhale = abs(tracker.exhale.positions[1].images - ends).mean((1, 2))
        assert from_exhale < from_inhale


def test_the_signal_follows_the_diaphragm_where_the_chest_changes_the_picture_more(subject):
    times = 0.29 * np.arange(150)
    states = breathing(times, np.random.default_rng(0)) * [0.6, 0, 0, 0]
    states[:, 1] = 2.5 * np.sin(times * np.pi / 5.3) ** 2
    result = reconstruct(imaged(subject, planes_of(subject, "sagittal", 3), states, times))
    assert follows(result.signal, states[:, 0]) > 0.9 > abs(follows(result.states[:, 0], states[:, 0]))


def saved_without_orientation(path, how):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    if how == "a plain 2D image":
        image = sitk.GetImageFromArray(voxels[0])
        image.SetOrigin((3, 4))
        sitk.WriteImage(image, path := path / "a.nrrd")
    elif how == "a bare array":
        sitk.WriteImage(sitk.GetImageFromArray(voxels), path := path / "a.mha")
    elif how == "NIfTI without a form":
        write_volume(path := path / "a.nii", Volume(voxels, Grid.axial(voxels.shape, 2, (5, 6, 7))))
        path.write_bytes(path.read_bytes()[:252] + struct.pack("<2h", 0, 0) + path.read_bytes()[256:])
    else:
        write_volume(path := path / "a.nrrd", Volume(voxels, Grid.axial(voxels.shape, 2, (5, 6, 7))))
        assert read_volume(path).grid.oriented
        path.write_bytes(path.read_bytes().replace(b"space: left-posterior-superior", how.encode()))
    return path


@pytest.mark.parametrize(
    "how",
    ["a plain 2D image", "a bare array", "NIfTI without a form", "space dimension: 3", "space: scanner-xyz"],
)
def test_a_file_without_an_orientation_is_known_as_such(tmp_path, how):
    assert not read_volume(saved_without_orientation(tmp_path, how)).grid.oriented


def phases(subject, turn):
    """Frame 3 is exhale. The voxels are turned, and the grid says nothing of it."""
    camera = subject.camera(Grid.axial((34, 30, 42), 8, (-164, -116, -130)))
    frames = np.array([turn(camera(state)) for state in one_breath(6)])
    return VolumeSeries.of(frames, replace(Grid.axial(frames.shape[1:], 8), oriented=False))


@pytest.mark.parametrize(
    "turn",
    [lambda v: v[::-1], lambda v: v.transpose(1, 2, 0), lambda v: v[None, :, :, 12]],
    ids=["head first", "coronal", "one slice"],
)
def test_without_an_orientation_ct_is_told_by_its_air(chest_ct, turn):
    assert hold_breath(phases(chest_ct, turn), FusionSettings(reference="end-exhale")).reference_frame == 3


def test_without_an_orientation_mr_needs_two_witnesses_or_asks(subject):
    at_exhale = FusionSettings(reference="end-exhale")
    assert hold_breath(phases(subject, lambda v: v), at_exhale).reference_frame == 3
    for turn in (lambda v: v[::-1], lambda v: v[None, :, :, 12]):
        with pytest.raises(InputError, match="give its number as --reference"):
            hold_breath(phases(subject, turn), at_exhale)


@pytest.mark.parametrize("job", ["reconstruct", "track"])
def test_a_cine_without_an_orientation_asks_for_a_frame_and_takes_it(
    subject, failed_checks, refusal, tmp_path, job
):
    times = 0.25 * np.arange(70)
    depths = resting_at_inhale(times)
    images = imaged(subject, planes_of(subject, "sagittal", 1), states_of(depths), times).positions[0].images
    cine = VolumeSeries.of(images[:, None, ::-1], Grid.axial((1, *images.shape[1:]), 5), times)
    write_sequence(path := tmp_path / "cine.seq.nrrd", cine)
    assert failed_checks(job, path) == {"Exhale and inhale"}
    assert failed_checks(job, path, "--inhale-frame", 0, output=tmp_path / "told") == set()
    assert "middle of a breath" in refusal(job, path, "--inhale-frame", abs(depths[:12] - 0.5).argmin())
    assert "choose among the frames" in refusal(job, path, "--inhale-frame", 70)
    if job == "reconstruct":
        rows = np.genfromtxt(tmp_path / "told/signal.csv", delimiter=",", names=True)
        assert follows(rows["signal"], depths) > 0.98
        assert json.loads((tmp_path / "told/report.json").read_text())["reliable"]
        assert not open_reconstruction(tmp_path / "told").frame(0).grid.oriented


def test_ultrasound_is_told_by_a_tracked_probes_axes_or_asks(subject, monkeypatch):
    monkeypatch.setattr(ultrasound, "breathing", lambda times, _: states_of(resting_at_inhale(2 * times)))
    settings = SimulateSettings(kind="ultrasound", pixel=5, volumes=60)
    view = ultrasound.simulate_view(subject, settings, 0, hold=False)
    frames = np.array([frame.voxels for frame in view.series])
    tracked = VolumeSeries.of(frames, view.series[0].grid)
    done = compound([tracked] * 2, GatingSettings(aligned=True))
    assert done.polarity.cue and follows(done.depths[1], view.diaphragm) > 0.98
    untracked = [VolumeSeries.of(frames, Grid.axial(frames.shape[1:], 5, (1, 2, 3)))] * 2
    assert compound(untracked, GatingSettings(aligned=True)).polarity.cue is None
    told = compound(untracked, GatingSettings(aligned=True, inhale_frame=0))
    assert follows(told.depths[1], view.diaphragm) > 0.98


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz", "a.seq.nrrd", "b.nii.gz"])
def test_what_we_write_keeps_its_lack_of_an_orientation(tmp_path, name):
    voxels, grid = np.zeros((2, 3, 4), np.int16), Grid((2, 3, 4), (1, 2, 3), np.eye(3), oriented=False)
    if name in ("a.seq.nrrd", "b.nii.gz"):
        write_sequence(tmp_path / name, VolumeSeries.of(np.array([voxels] * 2), grid))
    else:
        write_volume(tmp_path / name, Volume(voxels, grid))
    read = read_series(tmp_path / name).frames[0].grid
    assert read.matches(grid) and not read.oriented


def test_a_given_frame_that_the_images_contradict_fails_the_check(scan_folder, simulated, failed_checks):
    options = ("--method", "sam", "--inhale-frame", simulated.states[:, 0].argmin())
    assert "Exhale and inhale" in failed_checks("reconstruct", scan_folder, *options)


def test_an_orientation_that_the_air_contradicts_is_not_believed(chest_ct):
    upside_down = phases(chest_ct, lambda v: v[::-1])
    frames, grid = np.array([v.voxels for v in upside_down]), replace(upside_down[0].grid, oriented=True)
    with pytest.raises(InputError, match="give its number as --reference"):
        hold_breath(VolumeSeries.of(frames, grid), FusionSettings(reference="end-exhale"))


def test_a_position_whose_own_depth_is_lost_takes_exhale_from_its_neighbour(subject):
    depths = resting_at_inhale(0.29 * np.arange(60))
    scan = imaged(subject, planes_of(subject, "sagittal", 3), states_of(depths))
    first = slice_depths(scan)
    heartbeat = np.sin(2.1 * np.arange(20))
    found = read_by_neighbours(
        scan, first.images, [first.depths[0], heartbeat, first.depths[2]], first.evidence
    )
    assert follows(found[1], depths[scan.positions[1].frames]) > 0.95
