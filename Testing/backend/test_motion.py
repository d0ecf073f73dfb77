"""The 3D motion of a slice-by-slice scan against the simulator's truth, and whether its bounds hold."""

import json
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import respmotion
from respmotion.io.images import write_volume
from respmotion.io.tables import write_table
from respmotion.motion.slices.disturbances import disturbances
from respmotion.reconstruction.quality import agreement
from respmotion.reconstruction.store import save_reconstruction
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import SimulatedScan, simulate_scan
from respmotion.states.continuity import opposed_positions
from respmotion.states.depth import slice_depths
from respmotion.states.postures import Postures
from respmotion.values import Timing
from support.paths import drawn, followed
from support.scans import ball, with_noise_at

BENT = {"positions": 8, "samples": 24, "pixel": 5, "curve": 1.5, "lag": 0.3}
IN_STEP = {"positions": 10, "period": 2.7, "irregularity": 0.1}
AXIAL = {"orientation": "axial", "thickness": 5, "positions": 14}
CORONAL_IN_TURN = {"orientation": "coronal", "order": "sequential", "positions": 14, "samples": 30}


def made(subject, **settings):
    return simulate_scan(SimulateSettings(**BENT | settings), subject)


@pytest.fixture(scope="module")
def plain(subject):
    simulation = made(subject)
    return simulation, respmotion.reconstruct(simulation.scan)


@pytest.mark.parametrize(
    ("settings", "most_mm"),
    [
        pytest.param({"orientation": "coronal", "prone": True}, 1.0, id="coronal and prone"),
        pytest.param({"order": "sequential", "samples": 30}, 1.6, id="in turn"),
        pytest.param(AXIAL | {"order": "sequential", "samples": 30}, 1.8, id="axial in turn"),
        pytest.param(CORONAL_IN_TURN, 1.6, id="coronal in turn"),
        pytest.param(
            AXIAL | {"thickness": 9, "gap": 13.5, "positions": 22},
            2.5,
            id="axial, the whole trunk",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            AXIAL | {"positions": 6, "prone": True}, 1.1, id="axial, a thin slab", marks=pytest.mark.slow
        ),
        pytest.param({"gated": True, "positions": 7}, 1.3, id="gated"),
        pytest.param(IN_STEP, 1.4, id="in step"),
    ],
)
def test_a_lesion_is_followed_in_full_and_within_its_bound(subject, settings, most_mm):
    simulation = made(subject, **settings)
    found = followed(simulation, respmotion.reconstruct(simulation.scan))
    assert found.error_mm < most_mm and found.range_kept == pytest.approx(1, abs=0.15)
    assert found.covered >= 0.9 and found.bound_mm < 4


def test_a_steady_scan_has_a_tight_bound_and_no_disturbances(plain):
    found, findings = followed(*plain), plain[1].findings
    assert found.error_mm < 0.8 and found.covered >= 0.9 and found.bound_mm < 2
    assert (findings["shifts"], findings["coughs"], findings["pace"]["in_step"]) == ([], [], False)
    assert findings["creep_mm"] < 2


def test_bounds_hold_all_over_the_body_and_the_chest_wall_does_not_slide_sideways(subject, plain):
    simulation, model = plain[0], plain[1].motion
    grid = simulation.scan.stacks[0].grid.coarsened(12)
    points, truth = grid.points()[simulation.truth_on(grid, [0])[0].voxels > 15], simulation.motion(grid)
    found, true = (np.tensordot(own.weights, own.modes_at(points), 1) for own in (model, truth))
    errors = found - true - (found - true).mean(0)
    assert np.mean(np.linalg.norm(errors, axis=2) <= model.bounds(points)) > 0.9
    assert errors[:, subject.in_cavity(points) < 0.5, 0].std() < 2.5


def test_without_times_the_slice_order_is_read_from_the_breathing(plain):
    untimed = respmotion.reconstruct(replace(plain[0].scan, timing=Timing("none", "test")))
    assert followed(plain[0], untimed).error_mm < 1.3 * followed(*plain).error_mm


def test_without_times_a_sweep_in_step_is_noticed_and_mended(subject):
    simulation = made(subject, **IN_STEP)
    result = respmotion.reconstruct(replace(simulation.scan, timing=Timing("none", "test")))
    found, findings = followed(simulation, result), result.findings
    assert findings["pace"] == {"sweep_s": None, "breath_s": None, "in_step": True}
    assert found.error_mm < 2 and found.range_kept > 0.8 and found.covered >= 0.9
    assert result.signal[findings["polarity"]["inhale_frame"]] > 0.7


@pytest.mark.slow
def test_axial_slices_in_step_keep_their_motion_and_without_times_claim_nothing(subject):
    simulation = made(subject, **IN_STEP | AXIAL | {"positions": 16, "period": 4.32})
    result = respmotion.reconstruct(simulation.scan)
    found = followed(simulation, result)
    assert found.error_mm < 3 and found.range_kept == pytest.approx(1, abs=0.2) and found.covered >= 0.9
    assert np.corrcoef(result.signal, simulation.states[:, 0])[0, 1] > 0.85
    assert result.findings["polarity"]["cue"] == "the organs' descent"
    untimed = respmotion.reconstruct(replace(simulation.scan, timing=Timing("none", "test")))
    assert untimed.findings["pace"]["in_step"] and np.median(untimed.bound_mm) > 3


@pytest.mark.slow
def test_a_sweep_that_slides_slowly_through_the_breath_is_no_shift_and_no_lasting_change(subject):
    sliding = {"positions": 16, "thickness": 8, "period": 4.39, "irregularity": 0.1, "samples": 20}
    findings = respmotion.reconstruct(made(subject, **AXIAL | sliding).scan).findings
    assert (findings["shifts"], findings["changed_at_frame"]) == ([], None)


@pytest.mark.slow
def test_a_shift_in_a_sweep_that_slides_through_the_breath_is_found_once(subject):
    simulation = made(subject, **IN_STEP | {"period": 2.76, "shift": "0,0,3"})
    result = respmotion.reconstruct(simulation.scan)
    assert [shift["frame"] for shift in result.findings["shifts"]] == [120]
    assert followed(simulation, result).covered >= 0.9


def test_where_most_frames_are_in_doubt_only_the_far_worse_are_left_out(plain):
    later = np.arange(len(plain[1])) >= 90
    result = replace(plain[1], confidence=np.where(later, 0.45, 0.18))
    assert not result.trusted.any() and np.array_equal(result.usable, later)


@pytest.mark.parametrize("mm", [-8, 8])
def test_position_by_position_path_and_volumes_follow_a_shift_through_the_slices(subject, mm):
    simulation = made(subject, orientation="coronal", order="sequential", shift=f"0,{mm},0", shift_at=0.56)
    result = respmotion.reconstruct(simulation.scan)
    (shift,) = result.findings["shifts"]
    assert shift["frame"] == 107 and shift["mm"] == pytest.approx([0, mm, 0], abs=2.5)
    found = followed(simulation, result)
    assert found.error_mm < 2.5 and found.covered >= 0.9
    as_taken = replace(result, postures=replace(result.postures, shifts=0 * result.postures.shifts))
    frames = [20, 170]
    truth = np.array([volume.voxels for volume in simulation.truth(frames)])[:, 1:-1]
    ours, stepped = (np.array([own.frame(n).voxels[1:-1] for n in frames]) for own in (result, as_taken))
    assert np.mean((ours - truth) ** 2) < 0.5 * np.mean((stepped - truth) ** 2)


@pytest.mark.slow
def test_position_by_position_a_level_at_exhale_that_wanders_is_followed(subject):
    steady = made(subject, order="sequential", samples=40, pixel=6)
    states, rng = steady.states.copy(), np.random.default_rng(0)
    states[:, 0] += 0.5 * np.sin(steady.scan.timing.times / 3)

    def acquired(position):
        camera = subject.camera(position.plane, 8)
        clean = np.array([camera(state)[0] for state in states[position.frames]])
        return replace(position, images=subject.noisy(clean, 0.02, rng))

    scan = replace(steady.scan, positions=tuple(map(acquired, steady.scan.positions)))
    found = followed(SimulatedScan(subject, scan, states), respmotion.reconstruct(scan))
    assert found.error_mm < 1.5 and found.range_kept > 0.85 and found.covered >= 0.9


def test_a_shift_that_finds_no_posture_is_reported_and_widens_the_bounds(subject, tmp_path):
    simulation = made(
        subject, orientation="axial", order="sequential", shift="0,0,8", shift_at=0.56, samples=20, pixel=6
    )
    result = respmotion.reconstruct(simulation.scan)
    assert [shift["frame"] for shift in result.findings["shifts_through"]] == [90]
    assert followed(simulation, result).covered >= 0.9
    (tmp_path / "4d").mkdir()
    save_reconstruction(result, tmp_path / "4d")
    respmotion.run("breathhold", tmp_path / "4d", output=tmp_path / "held", voxel=8)
    assert "shifted through the slices" in (tmp_path / "held/report.json").read_text()


def test_three_axial_slices_cannot_vouch_for_the_motion_through_them(subject):
    simulation = made(subject, **AXIAL | {"positions": 3, "order": "sequential"})
    model, point = respmotion.reconstruct(simulation.scan).motion, subject.anatomy.dome
    moves = -model.weights @ model.modes_at(point[None])[:, 0]
    errors, bounds = moves - simulation.path(point), model.bounds(point[None], np.array([0]))[:, 0]
    assert np.median(bounds) > 3 and np.mean(np.linalg.norm(errors - errors[0], axis=1) <= bounds) > 0.8


@pytest.mark.slow
def test_breathing_that_deepens_abruptly_between_two_positions_keeps_its_level_at_exhale():
    deepening = {"order": "sequential", "samples": 30, "deep_from": 15, "amplitude": 10, "seed": 754}
    simulation = simulate_scan(SimulateSettings(positions=20, pixel=5, **deepening))
    found = followed(simulation, respmotion.reconstruct(simulation.scan))
    assert found.error_mm < 2 and found.covered > 0.85


@pytest.mark.slow
def test_position_by_position_the_bounds_allow_for_more_creep_the_longer_it_takes(subject):
    scan = made(subject, order="sequential", positions=5).scan
    grown = []
    for slower in (1, 4):
        timing = replace(scan.timing, times=scan.timing.times * slower)
        result = respmotion.reconstruct(replace(scan, timing=timing))
        known = result.motion.uncertainty.parts()["modes"]
        unmoved = result.motion.weights * ~result.motion.modes.any((1, 2, 3, 4))
        creep_alone = replace(result.motion, weights=unmoved, uncertainty=known)
        grown.append(creep_alone.bounds(subject.anatomy.lesion[None], np.array([0]))[-1, 0])
    assert grown == pytest.approx(1.96 * 0.7 * np.sqrt(np.array([1, 4]) * 119 * 0.27 / 60), rel=0.25)


def test_a_shift_is_reported_as_a_shift_and_not_as_creep(subject):
    simulation = made(subject, shift="3,0,-9")
    result = respmotion.reconstruct(simulation.scan)
    (shift,) = result.findings["shifts"]
    assert shift["frame"] == 96 and shift["mm"] == pytest.approx([3, 0, -9], abs=0.8)
    assert result.findings["creep_mm"] < 2
    found = followed(simulation, result)
    assert found.error_mm < 0.8 and found.covered >= 0.9


def test_volumes_are_checked_in_one_posture(plain):
    """A shift would pass for breathing, differently on each side."""
    result, later = plain[1], (np.arange(len(plain[1])) >= 100).astype(int)
    near, far = (replace(result, postures=Postures(later, np.outer([0, mm], [0, 0, 1]))) for mm in (10, 40))
    pointing_back = np.where(later[:, None], result.chosen, result.chosen.clip(0, 11))
    found = [agreement(replace(own, chosen=pointing_back)) for own in (near, far)]
    assert found[0] == found[1]


def test_a_shift_between_two_stacks_in_a_row_is_seen_where_they_cross(subject):
    first, second = (made(subject, shift="0,0,8", orientation=way) for way in ("sagittal", "coronal"))
    later = [replace(p, frames=p.frames + 96, stack=1) for p in second.scan.between(96, 192).positions]
    result = respmotion.reconstruct(replace(first.scan, positions=(*first.scan.first(96).positions, *later)))
    (shift,) = result.findings["shifts"]
    assert shift["frame"] == 96 and shift["mm"] == pytest.approx([0, 0, 8], abs=1.5)
    assert followed(first, result).covered >= 0.9


def test_corrupt_slices_have_wide_bounds_and_a_false_trace_narrows_none(subject, tmp_path):
    simulation, noise = (
        made(subject, positions=5, order="sequential"),
        np.random.default_rng(0).normal(size=120),
    )
    write_scan(tmp_path / "scan", with_noise_at(simulation.scan, [60, 61]), 8)
    write_table(tmp_path / "belt.csv", {"signal": noise})
    scan = respmotion.read_scan(tmp_path / "scan", respmotion.ScanSettings(keep_frames="24:"))
    alone, traced = (
        respmotion.reconstruct(scan, respmotion.AlignSettings(navigator=file))
        for file in (None, tmp_path / "belt.csv")
    )
    assert alone.findings["corrupt_frames"] == [36, 37] and alone.bound_mm[[36, 37]].min() > 8
    assert np.median(traced.bound_mm) > 0.9 * np.median(alone.bound_mm)


def test_creep_and_a_cough_are_followed_and_reported(subject):
    simulation = made(subject, creep=8, coughs=1, samples=32)
    result = respmotion.reconstruct(simulation.scan)
    assert 4 < result.findings["creep_mm"] < 10 and followed(simulation, result).error_mm < 0.9
    assert result.bound_mm[simulation.course.coughing].max() > 5
    coughing = np.flatnonzero(simulation.course.coughing)
    assert not result.trusted[coughing[1:-1]].any()
    assert [abs(coughing - cough["frame"]).min() <= 2 for cough in result.findings["coughs"]] == [True]


def test_axial_slices_in_turn_are_followed_through_coughs_that_corrupt_several_slices_in_a_row():
    coughing = {"order": "sequential", "coughs": 2, "amplitude": 14.2, "slice_time": 0.35, "seed": 2015}
    axial = {"orientation": "axial", "thickness": 4, "positions": 11, "samples": 22, "pixel": 6}
    simulation = simulate_scan(SimulateSettings(**BENT | axial | coughing))
    result = respmotion.reconstruct(simulation.scan)
    assert abs(result.motion.weights).max() < 10
    assert followed(simulation, result).error_mm < 2 and not result.findings["shifts"]


@pytest.mark.slow
def test_axial_slices_in_step_fail_a_check_that_gives_both_periods(subject, failed_checks, tmp_path):
    write_scan(tmp_path / "scan", made(subject, **IN_STEP | AXIAL | {"period": 3.78}).scan, 5)
    assert "Error bound" in failed_checks("reconstruct", tmp_path / "scan", output=tmp_path / "4d")
    report = json.loads((tmp_path / "4d/report.json").read_text())
    (detail,) = [check["detail"] for check in report["checks"] if check["check"] == "Error bound"]
    assert "a sweep takes 3.8 s, a breath 3.8 s" in detail and "positions more or fewer" in detail


def test_a_position_that_hardly_moves_is_not_called_opposed(plain):
    simulation, result = plain
    scan, first = simulation.scan, slice_depths(simulation.scan)
    for share, opposed in ((-1, [2, 3]), (-0.05, [])):
        signal = np.where(scan.position_of == 3, share, 1) * (result.signal - result.signal.mean())
        assert opposed_positions(scan, first.images, first.depths, first.evidence, signal) == opposed


def test_neighbours_that_change_alike_outvote_first_depths_that_are_turned_over(plain):
    scan, first = plain[0].scan, slice_depths(plain[0].scan)
    depths = [(-1) ** (p > 3) * own for p, own in enumerate(first.depths)]
    assert opposed_positions(scan, first.images, depths, first.evidence, plain[1].signal) == []


def test_one_coronal_slice_cannot_vouch_for_a_contour(subject, failed_checks, tmp_path):
    simulation = made(subject, orientation="coronal", positions=1, samples=100)
    (tmp_path / "4d").mkdir()
    save_reconstruction(result := respmotion.reconstruct(simulation.scan), tmp_path / "4d")
    frame, plane = drawn(simulation)[0], result.scan.stacks[0].grid
    write_volume(tmp_path / "gtv.nrrd", ball(plane, subject.anatomy.dome - [0, 0, 20], 12))
    words = "plan", tmp_path / "4d", "--contour", tmp_path / "gtv.nrrd", "--contour-frame", frame
    assert "Error bound" in failed_checks(*words, output=tmp_path / "plan")
    assert "through their planes" in (tmp_path / "plan/report.json").read_text()


def test_reporting_creep_takes_no_memory_for_each_pair_of_frames(plain):
    model, times = plain[1].motion, 60
    long = replace(model, weights=np.tile(model.weights, (times, 1)))
    terms = SimpleNamespace(dimensions=3, slow=np.s_[4:6])
    tracemalloc.start()
    fit = SimpleNamespace(model=long, terms=terms, lively=np.zeros((1, 3)), coughs=[])
    disturbances(fit, Postures.one(len(long)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(long)


def test_the_model_and_its_bounds_are_stored_whole(plain, tmp_path):
    save_reconstruction(plain[1], tmp_path)
    opened = respmotion.open_reconstruction(tmp_path)
    assert followed(plain[0], opened) == followed(*plain)
    assert np.array_equal(opened.bound_mm, plain[1].bound_mm)
