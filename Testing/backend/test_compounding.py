import gzip
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from respmotion import GatingSettings, InputError, Volume, compound
from respmotion.compounding.views import survey
from respmotion.io.images import read_frames, read_image_file
from respmotion.io.sequences import write_sequence
from respmotion.registration.rigid import moved
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import make_subject
from respmotion.simulation.ultrasound import simulate_view
from respmotion.values import Grid, VolumeSeries, separable
from respmotion.values.sampling import LinearSampler

SETTINGS = SimulateSettings(kind="ultrasound", volumes=200)


@pytest.fixture(scope="module")
def views(subject):
    made = [simulate_view(subject, replace(SETTINGS, volumes=count), n) for n, count in enumerate((200, 240))]
    return [replace(view, series=view.series.kept(1e9)) for view in made]


@pytest.fixture(scope="module")
def done(views):
    return compound([view.series for view in views])


def spreads(depths, bin_of):
    depths, bins = np.concatenate(depths), np.concatenate(bin_of)
    return np.array([np.ptp(depths[bins == n]) for n in range(bins.max() + 1)]) / np.ptp(depths)


def test_views_are_registered_and_each_bin_holds_one_state_in_order(subject, views, done):
    error, liver = np.linalg.inv(views[1].matrix) @ done.fits[1].matrix, subject.anatomy.dome - [0, 20, 30]
    assert np.linalg.norm(moved(error, liver) - liver) < 1
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 1
    assert spreads([view.diaphragm for view in views], done.bin_of).max() <= 0.15
    assert np.mean(np.concatenate(done.bin_of) >= 0) > 0.8
    means = np.array([views[1].diaphragm[done.bin_of[1] == n].mean() for n in range(len(done.bins))])
    assert np.array_equal(np.diff(means) > 0, np.arange(len(means) - 1) < means.argmax())
    assert means.argmin() == 0 < means.argmax() < len(means) - 1


def test_the_diaphragm_is_twice_as_steep_as_without_gating(subject, done):
    def steepness(volume):
        lines = subject.anatomy.dome + np.stack(
            np.meshgrid(*[np.arange(-9, 10, 3)] * 2, np.arange(-30, 10)), -1
        )
        values = LinearSampler(volume.voxels)(np.moveaxis(volume.grid.to_indices(lines), -1, 0))
        return np.median((-np.diff(values)).max(-1))

    assert np.mean([steepness(volume) for volume in done.bins]) >= 2 * steepness(done.ungated)


@pytest.mark.slow
def test_the_thesis_grid_gates_too_but_less_finely(views, done):
    grid = compound([view.series for view in views], GatingSettings(binning="grid"))
    ours, theirs = (spreads([view.diaphragm for view in views], d.bin_of).mean() for d in (done, grid))
    assert ours < theirs < 0.4
    assert all(np.bincount(own[own >= 0]).min() >= 5 for own in grid.bin_of)


def crop(shifts, columns, gain=1.0):
    """A 2D pattern on a flat background, moved down by each shift."""
    pattern = separable.blurred(
        np.random.default_rng(0).normal(size=(1, 140, 120)), Grid.axial((1, 140, 120)), 2.5
    )[0]
    pattern[:, 50:70] = 0
    places = np.indices((90, 120))[:, None] + np.array([25 - shifts, 0 * shifts])[..., None, None]
    frames = (
        100 + 150 * LinearSampler(pattern)(places) + np.random.default_rng(1).normal(0, 0.3, places.shape[1:])
    )
    return VolumeSeries.of(
        gain * frames[:, None, :, columns], Grid.axial((1, 90, 120), 2).cropped(np.s_[:, :, columns])
    )


def test_deeper_breaths_and_another_gain_leave_no_seam_and_no_mismatch():
    shifts = [depth * np.sin(np.arange(120) / period) ** 4 for depth, period in ((7, 9.3), (11, 7.7))]
    done = compound(
        [crop(shifts[0], np.s_[:85]), crop(shifts[1], np.s_[30:], 1.4)],
        GatingSettings(aligned=True, inhale_frame=14),
    )
    assert spreads(shifts, done.bin_of).max() < 0.1
    assert (done.bin_of[1][shifts[1] > 8] == -1).all()
    whole = crop(np.zeros(1), np.s_[:])[0].voxels
    assert abs(done.bins[0].voxels - whole).mean(1).max() < 3


@pytest.mark.slow
def test_views_that_do_not_fit_are_refused(views, refusal, tmp_path):
    other = simulate_view(make_subject(SimulateSettings(seed=1)), replace(SETTINGS, volumes=120, seed=1), 1)
    with pytest.raises(InputError, match="view 1 could not be registered"):
        compound([views[0].series, other.series])
    shifts = 7 * np.sin(np.arange(60) / 7) ** 4
    still = crop(0 * shifts, np.s_[:])
    for name, series in {
        "a": crop(shifts, np.s_[:45]),
        "b": crop(shifts, np.s_[75:]),
        "still": still,
    }.items():
        write_sequence(tmp_path / f"{name}.seq.nrrd", series)
    a, b, still = sorted(tmp_path.iterdir())
    assert "does not overlap" in refusal("compound", a, b, "--aligned")
    assert "does not overlap" in refusal("compound", a, b)
    assert "no breathing" in refusal("compound", a, still)
    assert "from 2 to 8 views" in refusal("compound", a)


@pytest.mark.parametrize("packed", [False, True])
def test_a_sequence_read_frame_by_frame_is_the_one_that_itk_reads(tmp_path, packed):
    grid = Grid((3, 4, 5), (1, 2, 3), Rotation.from_rotvec([0.2, 0.1, 0.3]).as_matrix() * 2)
    frames, path = np.random.default_rng(0).integers(-99, 99, (4, 3, 4, 5), np.int16), tmp_path / "a.seq.nrrd"
    write_sequence(path, VolumeSeries(4, lambda n: Volume(frames[n], grid), np.arange(4.0)))
    if packed:
        header, _, data = path.read_bytes().partition(b"\n\n")
        path.write_bytes(header.replace(b": raw", b": gzip") + b"\n\n" + gzip.compress(data))
    lazy, whole = read_frames(path), read_image_file(path)
    assert np.array_equal([v.voxels for v in lazy], whole.frames) and np.array_equal(lazy.times, whole.times)
    assert lazy[3].grid.matches(grid)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        read_frames(path)


def test_depths_are_the_organs_own_and_not_held_back_by_the_body_wall():
    shifts = 5 * np.sin(np.arange(60) / 7) ** 2
    organs, wall = (np.array([v.voxels for v in crop(s, np.s_[:])]) for s in (shifts, 0 * shifts))
    # A bright wall that flickers with breathing but stays where it is.
    wall = 100 + (wall - 100) * (2 + 0.4 * shifts)[:, None, None, None]
    frames = np.where(np.arange(90)[:, None] < 40, wall, organs)
    view = survey(VolumeSeries.of(frames, Grid.axial((1, 90, 120), 2)), 0)
    assert np.ptp(view.depths) == pytest.approx(2 * np.ptp(shifts), rel=0.1)


def test_views_that_are_said_to_be_aligned_and_are_not_fail_a_check(failed_checks, tmp_path):
    shifts = 7 * np.sin(np.arange(60) / 7) ** 4
    frames = np.array([frame.voxels for frame in crop(shifts, np.s_[:])])
    for name, offset in {"a": 0, "b": 0, "off": 12}.items():
        moved_probe = VolumeSeries.of(np.roll(frames, offset, -1), Grid.axial(frames.shape[1:], 2))
        write_sequence(tmp_path / f"{name}.seq.nrrd", moved_probe)
    a, b, off = sorted(tmp_path.iterdir())
    options = ("--aligned", "--inhale-frame", 11)
    assert failed_checks("compound", a, b, *options) == set()
    assert failed_checks("compound", a, off, *options) == {"View 1 is aligned"}
