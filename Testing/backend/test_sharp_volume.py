"""One isotropic volume from thick slices."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import respmotion
from respmotion.breathhold.slices.columns import Columns
from respmotion.breathhold.slices.method import hold_slices
from respmotion.errors import InputError
from respmotion.io.series import read_one_volume
from respmotion.jobs import JOBS
from respmotion.registration.warping import resampled
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import breathing
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import SimulatedScan, simulate_scan
from respmotion.values import Grid, SlicePosition, SliceScan, Timing
from support.dicom import oblique
from support.scans import with_noise_at

AXES = {"axial": np.eye(3)[::-1], "sagittal": np.array([[-1, 0, 0], [0, 0, -1], [0, 1, 0]])}
HELD = 7


def small_scan(subject, *stacks, gap=8):
    """Round the right dome: for each orientation, ten slices of 8 mm, twelve times over."""
    planes, rng = [], np.random.default_rng(0)
    for axes in (AXES[name] for name in stacks):
        first = subject.anatomy.dome - [4.5 * gap, 40, 40] @ axes
        planes += [
            Grid((1, 33, 33), first + k * gap * axes[0], axes * [[8], [2.5], [2.5]]) for k in range(10)
        ]
    times = 0.27 * np.arange(12 * len(planes))
    states, positions = breathing(times, rng), []
    for p, plane in enumerate(planes):
        frames = np.arange(p, len(times), len(planes))
        images = subject.noisy(np.vstack(list(map(subject.camera(plane, 8), states[frames]))), 0.02, rng)
        positions.append(SlicePosition(plane, images.astype(np.int16), frames, p // 10))
    return SimulatedScan(subject, SliceScan(tuple(positions), Timing("per-slice", "test", times)), states)


@pytest.fixture(scope="module")
def axial(subject):
    return small_scan(subject, "axial")


def hold(made, scan=None, usable=None, scale=1):
    motion = made.motion(Grid.axial((11,) * 3, 14, made.subject.anatomy.dome - 70))
    motion = replace(motion, modes=motion.modes * np.float32(scale))
    usable = np.ones(len(made.scan), bool) if usable is None else usable
    return hold_slices(scan or made.scan, motion, motion.weights[HELD], usable)


def gain_db(made, volume, stack=None, frame=HELD):
    """Over the stack, by default the true one, without noise; on a truth of 2 mm."""
    grid = Grid.axial((33,) * 3, 2, made.subject.anatomy.dome - 32.5)
    truth = made.truth_on(grid, [frame])[0].voxels
    before, after = (resampled(one, grid).voxels - truth for one in (stack or made.truth([frame])[0], volume))
    return 10 * np.log10(np.mean(before**2) / np.mean(after**2))


def test_motion_through_axial_slices_sharpens_them_and_wrong_motion_is_noticed(axial):
    right, wrong = hold(axial), hold(axial, scale=0.3)
    assert right.volume.grid.spacing == pytest.approx([2, 2, 2])
    assert gain_db(axial, right.volume) > 3 > 0 > gain_db(axial, wrong.volume)
    assert right.unexplained < 0.1 < 0.4 < wrong.unexplained
    assert wrong.uncertainty.voxels.mean() > 1.3 * right.uncertainty.voxels.mean()


def test_sagittal_slices_lose_nothing_and_a_second_stack_adds_to_them(subject):
    made = small_scan(subject, "sagittal", "axial")
    alone, both = (gain_db(made, hold(made, usable=made.scan.position_of < n).volume) for n in (10, 20))
    assert 0 < alone < both - 1


def test_unusable_slices_do_not_reach_the_volume(axial):
    usable = np.arange(len(axial.scan)) % 11 > 0
    held = hold(axial, with_noise_at(axial.scan, np.flatnonzero(~usable)), usable)
    assert gain_db(axial, held.volume) > 3
    assert np.array_equal(held.weights > 0, usable)


def test_gaps_between_slices_are_reported_and_uncertain(subject, axial):
    held = hold(small_scan(subject, "sagittal", gap=20))
    assert 0.2 < held.unseen < 0.6
    in_gap, in_slice = (held.uncertainty.voxels[k].mean() for k in (47, 42))
    assert in_gap > 2 * in_slice


def test_an_oblique_stacks_view_has_the_right_adjoint_and_geometry():
    grid, rng = Grid.axial((20, 18, 16), 2, (-15, -17, -19)), np.random.default_rng(0)
    tilted = oblique(1, Grid.axial((9, 5, 6), 2))
    columns = Columns(replace(tilted, origin=tilted.origin - tilted.centre), 4, grid)
    voxels, values = rng.random(grid.shape, np.float32), rng.random(tilted.shape, np.float32)
    assert np.vdot(columns.shown(voxels), values) == pytest.approx(
        np.vdot(voxels, columns.spread(values)), 1e-4
    )
    ramp = columns.shown(grid.points() @ np.float32([1, 2, 3]))
    assert ramp[2:-2] == pytest.approx(columns.lattice.points()[2:-2] @ [1, 2, 3], abs=0.02)


def test_too_many_voxels_are_refused(axial):
    motion = axial.motion(Grid.axial((2,) * 3, 100))
    with pytest.raises(InputError, match=r"this scan allows 0\.5 mm"):
        hold_slices(axial.scan, motion, motion.weights[0], np.ones(len(motion), bool), 0.3)


@pytest.fixture(scope="module")
def from_dicom(subject, tmp_path_factory):
    """The whole job, with the motion that the reconstruction finds."""
    settings = SimulateSettings(orientation="axial", positions=12, samples=24, pixel=4)
    made, folder = simulate_scan(settings, subject), tmp_path_factory.mktemp("slices")
    write_scan(folder / "dicom", made.scan, settings.thickness)
    settings = BreathholdSettings(reference="mid-position", voxel=3, dicom=True)
    return made, folder, JOBS["breathhold"].run([folder / "dicom"], folder / "out", settings, pictures=False)


def test_a_raw_scan_gives_its_mid_position(from_dicom):
    made, folder, report = from_dicom
    assert {check["outcome"] for check in report["checks"]} == {"passed"}
    volume, middle = read_one_volume(folder / "out/dicom"), made.path().mean(0)
    assert volume.grid.spacing == pytest.approx([3, 3, 3])
    near = resampled(volume, Grid.axial((17,) * 3, 1, middle - 8))
    assert near.grid.points()[near.voxels > 400].mean(0) == pytest.approx(middle, abs=1.2)


def test_a_reconstruction_is_held_at_a_frame_and_passes_on_its_faults(from_dicom, tmp_path, refusal):
    made, folder, _ = from_dicom
    source = shutil.copytree(folder / "out/reconstruction", tmp_path / "4d")
    content = json.loads((source / "report.json").read_text())
    content["checks"][0]["outcome"] = "failed"
    (source / "report.json").write_text(json.dumps(content))
    frame = int(np.argsort(made.states[:, 0])[200])
    report = respmotion.run("breathhold", source, output=tmp_path / "out", reference=frame, voxel=3)
    assert [c["check"] for c in report["checks"] if c["outcome"] == "failed"] == [
        content["checks"][0]["check"]
    ]
    volume, stack = (respmotion.read_volume(tmp_path / f"out/{n}.nrrd") for n in ("breathhold", "reference"))
    assert gain_db(made, volume, stack, frame) > 1.5
    assert "0 to 287" in refusal("breathhold", source, "--reference", 288)
    assert "needs the scan itself" in refusal("breathhold", source, "--dicom")
    without_motion = replace(
        respmotion.open_reconstruction(source), motion=None
    )  # as release 0.1.0 stored it
    held = respmotion.hold_reconstruction(without_motion, respmotion.FusionSettings(reference=str(frame)), 3)
    assert gain_db(made, held.volume, held.reference, frame) > 1.5
