import json

import numpy as np
import pytest

import respmotion
from respmotion.io.images import read_image_file, read_volume, write_volume
from respmotion.reconstruction.bins import breathing_phase, sort_into_bins
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import save_reconstruction
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import simulate_scan
from respmotion.values import Grid
from support.scans import ball


@pytest.fixture(scope="module")
def case(subject, tmp_path_factory):
    made, folder = (
        simulate_scan(SimulateSettings(positions=9, gap=4, pixel=3), subject),
        tmp_path_factory.mktemp("4d"),
    )
    save_reconstruction(respmotion.reconstruct(made.scan), folder)
    return made, folder


def with_signal(scan, signal):
    return Reconstruction(scan, "given", np.zeros((len(scan), len(scan.positions))), signal, ())


def test_phase_and_amplitude_bins_match_a_closed_form(case):
    scan = case[0].scan
    cycle = scan.timing.times / 4.1
    result = with_signal(scan, np.cos(np.pi * cycle) ** 2)
    phase = breathing_phase(result)
    assert np.nanmax(abs((phase - cycle + 0.5) % 1 - 0.5)) < 0.01
    assert np.isnan(phase[:10]).all() and np.isnan(phase).mean() < 0.1
    bins = sort_into_bins(with_signal(scan, 1.3 * result.signal), 5)
    expected = np.rint(4 * 1.3 * result.signal)
    assert np.array_equal(bins.bin_of, np.where(expected > 4, -1, expected))


def test_gaps_count_the_positions_that_have_no_slice_in_a_bin(case):
    scan = case[0].scan
    summary = sort_into_bins(with_signal(scan, 1.0 * (scan.position_of < 2)), 3).summary()
    assert [(entry["frames"], entry["gaps"]) for entry in summary] == [(280, 2), (0, 9), (80, 7)]


def test_a_contour_follows_the_lesion_and_its_union_covers_it(case, command, tmp_path):
    made, folder = case
    path = made.subject.trajectory(made.subject.anatomy.lesion, made.states * [1, 1, 1, 0])
    grid = made.scan.stacks[0].grid
    write_volume(tmp_path / "gtv.nrrd", ball(grid, path[12], 7))
    command(
        "plan",
        folder,
        "-o",
        out := tmp_path / "out",
        "--contour",
        tmp_path / "gtv.nrrd",
        "--contour-frame",
        12,
    )
    found = np.loadtxt(out / "trajectory.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    assert np.linalg.norm(found - found[12] - path + path[12], axis=1).mean() < 1
    assert json.loads((out / "report.json").read_text())["contour"]["range_mm"][2] == pytest.approx(
        np.ptp(path[:, 2]), 0.1
    )
    itv, true = (
        read_volume(out / "itv.nrrd").voxels,
        np.any([ball(grid, at, 7).voxels for at in path], axis=0),
    )
    assert 2 * (itv & true).sum() / (itv.sum() + true.sum()) > 0.85
    heights = [
        grid.points()[mask > 0].mean(0)[2] for mask in read_image_file(out / "contours.seq.nrrd").frames
    ]
    assert heights[0] - heights[-1] == pytest.approx(np.ptp(np.percentile(path[:, 2], [5, 95])), abs=2)
    exhale, inhale, mean, mip = (
        read_volume(out / f"{n}.nrrd").voxels for n in ("exhale", "inhale", "mean", "mip")
    )
    assert (mip >= np.maximum(exhale, inhale)).all()
    assert exhale.mean() > mean.mean() > inhale.mean()  # the dark lung grows


def test_bins_become_dicom_series_of_their_own_study_only(case, command, refusal, scan_folder, tmp_path):
    made, folder = case
    write_scan(tmp_path / "scan", made.scan, 8)
    command(
        "plan", folder, "-o", tmp_path / "out", "--dicom-of", tmp_path / "scan", "--binning=phase", "--bins=4"
    )
    series = respmotion.read_series(tmp_path / "out/dicom")
    assert "phase" in series.order
    assert np.array_equal(
        [v.voxels for v in series.frames], read_image_file(tmp_path / "out/volumes.seq.nrrd").frames
    )
    assert "does not hold the DICOM scan" in refusal("plan", folder, "--dicom-of", scan_folder)
    assert "--contour-frame" in refusal("plan", folder, "--contour", tmp_path / "out/mip.nrrd")


def test_a_scan_whose_brightness_was_evened_out_is_still_recognised(subject, command, tmp_path):
    settling = simulate_scan(SimulateSettings(positions=4, samples=16, pixel=6, settling=0.4), subject)
    write_scan(tmp_path / "scan", settling.scan, 8)
    assert "evened out" in command("reconstruct", tmp_path / "scan", "-o", tmp_path / "4d", "--no-pictures")
    command("plan", tmp_path / "4d", "-o", tmp_path / "out", "--dicom-of", tmp_path / "scan", "--bins=2")
    assert len(list(tmp_path.glob("out/dicom/*"))) == 2


def plan(folder, out, centre, radius, **drawn_on):
    """With a ball on a fine grid of its own. Gives the report, and the names of its failed checks."""
    fine = Grid.axial((13,) * 3, radius / 4.5, np.array(centre) - radius * 6 / 4.5)
    write_volume(mask := out.with_suffix(".nrrd"), ball(fine, centre, radius))
    report = respmotion.run("plan", folder, output=out, contour=mask, bins=3, **drawn_on)
    return report, [check["check"] for check in report["checks"] if check["outcome"] == "failed"]


@pytest.mark.parametrize("name", ["exhale", "2"])
def test_a_contour_drawn_on_a_bin_is_carried_from_it_and_not_taken_for_a_frame(case, tmp_path, name):
    made, folder = case
    path = made.subject.trajectory(made.subject.anatomy.lesion, made.states * [1, 1, 1, 0])
    result = respmotion.open_reconstruction(folder)
    frames = sort_into_bins(result, 10 if name == "exhale" else 3).members[0 if name == "exhale" else 2]
    centre = path[frames].mean(0)
    assert plan(folder, tmp_path / "bin", centre, 6, contour_bin=name)[1] == []
    found = np.loadtxt(tmp_path / "bin/trajectory.csv", delimiter=",", skiprows=1)[:, 1:4]
    assert np.linalg.norm(found - path, axis=1).mean() < 1.5
    frame = int(abs(abs(path[:, 2] - centre[2]) - 8).argmin())
    assert plan(folder, tmp_path / "frame", centre, 6, contour_frame=frame)[1] == ["Contour fits its frame"]


def test_a_contour_is_neither_cut_by_the_slices_nor_lost_between_them(case, tmp_path):
    made, folder = case
    grid = made.scan.stacks[0].grid
    lesion = grid.to_indices(made.subject.anatomy.lesion)
    for place, radius, failures in ((3.5, 1.5, []), (-0.5, 10, ["Contour is imaged"])):
        centre, out = grid.to_points((place, lesion[1] - 8, lesion[2])), tmp_path / str(len(failures))
        report, failed = plan(folder, out, centre, radius, contour_bin="exhale")
        assert failed == failures
        assert report["contour"]["ml"] == pytest.approx(4 / 3 * np.pi * radius**3 / 1000, rel=0.05)
        drawn, itv = (read_volume(out / name) for name in ("contour.nrrd", "itv.nrrd"))
        assert drawn.grid.points()[drawn.voxels > 0].mean(0) == pytest.approx(centre, abs=0.1)
        reach = np.ptp(itv.grid.points()[itv.voxels > 0][:, 2]) + itv.grid.spacing[0]
        stretch = radius / 10  # lower lung moves further than upper
        assert reach == pytest.approx(2 * radius + report["contour"]["range_mm"][2], abs=1.5 + stretch)
    with pytest.raises(respmotion.InputError, match="outside the slices"):
        plan(folder, tmp_path / "far", grid.to_points((-9, *lesion[1:])), 5, contour_frame=0)
