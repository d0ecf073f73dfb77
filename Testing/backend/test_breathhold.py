from dataclasses import replace

import numpy as np
import pytest

from respmotion.breathhold.measures import similarity_map
from respmotion.breathhold.method import hold_breath
from respmotion.breathhold.surrogate import fit_trace, smoothed
from respmotion.errors import InputError
from respmotion.motion.series.fusion import fuse
from respmotion.registration.warping import resampled
from respmotion.settings.breathhold import FusionSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.scoring import fusion_errors
from respmotion.simulation.series import simulate_series
from respmotion.values import Grid, Trace, Volume, VolumeSeries


@pytest.fixture(scope="module")
def cine(subject):
    """One sagittal slice through the lesion."""
    steps = np.array([[8, 0, 0], [0, 0, -2], [0, 2, 0]])
    plane = Grid((1, 130, 120), np.array([subject.anatomy.lesion[0], -120, 130]), steps)
    return simulate_series(SimulateSettings(kind="volumes", volumes=16, noise=0.05), subject, plane)


@pytest.fixture(scope="module")
def held(cine):
    return hold_breath(cine.series)


def edited(series, frame, change):
    return replace(series, load=lambda n: change(series[n]) if n == frame else series[n])


def lesion_at(simulated, states):
    return simulated.subject.trajectory(simulated.subject.anatomy.lesion, states)


def liver(simulated, frame):
    grid = simulated.series[frame].grid
    centre = simulated.subject.trajectory(
        simulated.subject.anatomy.dome - [0, 0, 45], simulated.states[[frame]]
    )
    return Volume((np.linalg.norm(grid.points() - centre, axis=-1) < 42).astype(np.uint8), grid)


def test_fusion_is_quieter_than_a_frame_and_keeps_the_lesion(cine, held):
    errors = fusion_errors(cine, held.volume, held.reference_frame)
    assert errors["fused"] < 0.7 * errors["one_frame"] < 0.5 * errors["plain_mean"]
    centre = lesion_at(cine, cine.states)[held.reference_frame]
    core = np.linalg.norm(held.volume.grid.points() - centre, axis=-1) < 4
    assert held.volume.voxels[core].mean() > 0.93 * cine.truth(held.reference_frame).voxels[core].mean()
    assert not any(held.failures)


def test_signal_fields_and_organs_follow_the_true_motion(cine, held):
    assert np.corrcoef(held.signal, cine.states[:, 0])[0, 1] > 0.97
    path = lesion_at(cine, cine.states)
    start = path[held.reference_frame]
    found = np.array([start + field.at(start[None])[0] for field in held.fields])
    assert abs(found - path)[:, 1:].mean() < 0.7
    depth = resampled(held.distance, Grid.axial((1, 1, 1), 1, start - [0, 0, 50])).voxels
    assert depth < 0 < held.distance.voxels[0, 0, 0]


def test_weights_are_the_papers(held):
    mismatch = [1 - quality.band_dice if quality else 0 for quality in held.qualities]
    wanted = np.exp(-2 * abs(held.signal - held.signal[held.reference_frame]) - mismatch)
    assert np.allclose(held.weights, wanted / wanted.sum())


@pytest.mark.parametrize(
    ("reference", "depth"), [("end-exhale", np.min), ("end-inhale", np.max), ("median", np.median)]
)
def test_the_reference_is_the_state_asked_for(cine, reference, depth):
    frame = hold_breath(cine.series, FusionSettings(reference=reference)).reference_frame
    assert cine.states[frame, 0] == pytest.approx(depth(cine.states[:, 0]), abs=0.15)


def test_the_mid_position_is_where_the_lesion_is_on_average(cine):
    volume = hold_breath(cine.series, FusionSettings(reference="mid-position")).volume
    mean, points = lesion_at(cine, cine.states).mean(0), volume.grid.points()
    bright = (np.linalg.norm(points - mean, axis=-1) < 9) & (volume.voxels > 350)
    assert abs(points[bright].mean(0) - mean)[1:].max() < 1


@pytest.mark.parametrize(
    "damage", [lambda v: v[:, ::-1], lambda v: np.random.default_rng(0).permuted(v), lambda v: 0 * v]
)
def test_a_corrupt_frame_is_left_out_and_named(cine, damage):
    held = hold_breath(edited(cine.series, 4, lambda v: Volume(damage(v.voxels), v.grid)))
    assert [n for n, failed in enumerate(held.failures) if failed] == [4]
    assert held.weights[4] == 0
    errors = fusion_errors(cine, held.volume, held.reference_frame)
    assert errors["fused"] < 0.8 * errors["one_frame"]


def test_a_frame_on_another_grid_is_resampled(cine):
    grid = cine.series[0].grid
    other = Grid((1, 160, 150), grid.origin - [0, 3, 0], grid.steps * 0.8)
    held = hold_breath(
        edited(cine.series, 2, lambda v: resampled(v, other, sharp=True)), FusionSettings(reference="5")
    )
    assert not any(held.failures)
    assert held.volume.grid.matches(grid)


def test_masks_guide_from_one_frame_or_from_each(cine):
    deepest, count = int(cine.states[:, 0].argmax()), len(cine.series)
    one = VolumeSeries(1, lambda _: liver(cine, deepest))
    for masks, drawn in ((one, deepest), (VolumeSeries(count, lambda n: liver(cine, n)), None)):
        held = hold_breath(cine.series, FusionSettings(reference="end-exhale", mask_frame=drawn), masks=masks)
        found, true = held.distance.voxels <= 0, liver(cine, held.reference_frame).voxels > 0
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93
        assert not any(held.failures)


def test_the_frame_that_a_mask_was_drawn_on_is_found(cine):
    deepest = int(cine.states[:, 0].argmax())
    lung = Volume((cine.truth(deepest).voxels < 150).astype(np.uint8), cine.series[0].grid)
    found = hold_breath(cine.series, masks=VolumeSeries(1, lambda _: lung)).mask_frame
    assert cine.states[found, 0] > cine.states[deepest, 0] - 0.1


def test_a_trace_is_turned_and_shifted_to_fit_and_a_wrong_one_changes_nothing(cine, held):
    belt = cine.belt
    fit = hold_breath(cine.series, trace=Trace(-belt.values, belt.times + 0.5)).trace
    assert fit.correlation < -0.95
    assert 0.4 < fit.offset < 0.9  # the belt also follows the chest, which lags
    wrong = hold_breath(
        cine.series, trace=Trace(np.random.default_rng(0).normal(size=len(belt.times)), belt.times)
    )
    assert not wrong.trace.agrees
    assert np.array_equal(wrong.volume.voxels, held.volume.voxels)


def test_a_recorder_that_started_early_is_found_and_one_that_stopped_early_is_refused(cine):
    belt, times, kept = cine.belt, cine.series.times, np.ones(16, bool)
    early = np.arange(0, 38 + np.ptp(belt.times), 0.04)
    signal = np.interp(times, belt.times, belt.values)
    fit = fit_trace(Trace(np.interp(early - 37, belt.times, belt.values), early), signal, times, None, kept)
    assert fit.offset == pytest.approx(37, abs=0.05)
    with pytest.raises(InputError, match="does not cover"):
        fit_trace(Trace(belt.values[:200], belt.times[:200]), signal, times, None, kept)


@pytest.mark.parametrize("method", ["ema", "savgol"])
def test_smoothing_removes_noise_without_delay(method):
    times = np.arange(0, 40, 0.02)
    wave = np.sin(times * np.pi / 2)
    trace = smoothed(Trace(wave + np.random.default_rng(0).normal(0, 0.3, len(times)), times), method)
    assert (np.interp(times, trace.times, trace.values) - wave).std() < 0.09


def test_frames_that_miss_a_lesion_cannot_smear_it():
    grid, rng = Grid.axial((1, 64, 64), 2), np.random.default_rng(0)
    frames = rng.normal(0, 20, (12, *grid.shape)).astype(np.float32)
    frames[0, 0, 30:34, 30:34] += 500
    frames[1:, 0, 38:42, 30:34] += 500
    everywhere = np.ones(grid.shape, bool)
    others = [(n, 1) for n in range(1, 12)]
    fused = fuse(
        Volume(frames[0], grid), 1, lambda n: (frames[n].copy(), everywhere), others, Volume(everywhere, grid)
    )
    assert fused.volume.voxels[0, 30:34, 30:34].mean() > 450
    assert fused.volume.voxels[0, 38:42, 30:34].mean() < 50
    far = np.s_[0, :15]
    assert fused.volume.voxels[far].std() == pytest.approx(20 / 12**0.5, rel=0.15)
    assert fused.uncertainty.voxels[far].mean() == pytest.approx(20 / 12**0.5, rel=0.15)
    assert fused.uncertainty.voxels[0, 30:34, 30:34].mean() > 2 * fused.uncertainty.voxels[far].mean()


def test_ssim_has_its_closed_form_on_even_images():
    a, b = np.full((20, 20), 2.0), np.full((20, 20), 3.0)
    assert np.allclose(similarity_map(a, b, 10), (2 * 6 + 0.01) / (4 + 9 + 0.01))


@pytest.mark.parametrize("noise", [0.004, 0.02])
def test_coarse_ct_is_never_made_worse_and_stays_above_its_floor(chest_ct, noise):
    grid = Grid.axial((26, 34, 30), 6, (-170, -100, -70))
    made = simulate_series(SimulateSettings(kind="phases", volumes=6, noise=noise), chest_ct, grid)
    done = hold_breath(made.series)
    errors = fusion_errors(made, done.volume, done.reference_frame)
    assert errors["fused"] < 1.01 * errors["one_frame"]
    true = made.truth(done.reference_frame).voxels
    assert np.std(done.volume.voxels - true) < 0.9 * np.std(done.reference.voxels - true)
    middle = hold_breath(made.series, FusionSettings(reference="mid-position"))
    floor = min(frame.voxels.min() for frame in made.series)
    assert min(volume.voxels.min() for volume in (done.volume, middle.volume, middle.reference)) >= floor


@pytest.mark.parametrize("padding", [0, -2000])
def test_a_padded_background_leaves_the_gain_and_the_uncertainty_as_they_are(cine, held, padding):
    frames = np.array([frame.voxels for frame in cine.series])
    body = np.linalg.norm(np.indices(frames.shape[2:]).T - [65, 60], axis=-1).T < 45
    padded = VolumeSeries.of(np.where(body, frames, np.int16(padding)), cine.series[0].grid)
    done = hold_breath(padded, FusionSettings(reference=str(held.reference_frame)))
    true = cine.truth(held.reference_frame).voxels
    with_padding, without = (np.std((h.volume.voxels - true)[:, body]) for h in (done, held))
    assert with_padding < 1.25 * without
    assert np.median(done.uncertainty.voxels[:, body]) > 0.8 * np.median(held.uncertainty.voxels[:, body])
