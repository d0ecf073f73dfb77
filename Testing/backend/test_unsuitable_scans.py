"""None of these may give a plausible wrong volume in silence."""

import numpy as np
import pytest

from respmotion import InputError, ScanSettings, calibrate, hold_breath, read_scan, reconstruct
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.series import simulate_series
from respmotion.simulation.slices import simulate_scan
from respmotion.states.depth import slice_depths
from respmotion.states.screening import screen
from respmotion.values import Grid, VolumeSeries
from support.scans import altered


def noise(images, _):
    return np.random.default_rng(0).uniform(0, 900, images.shape)


def held(images, _):
    return images[:1] + np.random.default_rng(0).normal(0, 15, images.shape)


def shifted(images, time):
    return np.where(time > 0.5, np.roll(images, 2, -1), images)


def enhancing(images, time):
    return images * (1 + 0.7 * time)


@pytest.mark.parametrize("job", [reconstruct, calibrate])
@pytest.mark.parametrize(("change", "cause"), [(noise, "only noise"), (held, "no breathing")])
def test_a_slice_scan_is_refused_with_the_reason(simulated, job, change, cause):
    with pytest.raises(InputError, match=cause):
        job(altered(simulated.scan, change))


@pytest.mark.parametrize(("change", "cause"), [(shifted, "moved by 8 mm"), (enhancing, "contrast")])
def test_methods_without_a_model_of_it_refuse_a_shift_or_a_gain(simulated, change, cause):
    scan = altered(simulated.scan, change)
    with pytest.raises(InputError, match=f"{cause}.*--keep-frames"):
        screen(scan, slice_depths(scan))


def test_a_range_of_frames_can_be_kept(simulated, scan_folder, refusal):
    whole, kept = simulated.scan, read_scan(scan_folder, ScanSettings(keep_frames="100:-20"))
    assert len(kept) == 120 and "Kept frames 100 to 219 of 240" in kept.summary()["notes"][-1]
    assert np.array_equal(kept.slice_at(7).voxels, whole.slice_at(107).voxels)
    assert kept.timing.times == pytest.approx(whole.timing.times[100:220], abs=1e-3)
    for text, reason in (("240:", "keeps none"), ("5", "is not START:STOP"), ("0:9:2", "is not START:STOP")):
        assert reason in refusal("reconstruct", scan_folder, "--keep-frames", text)


def test_a_heartbeat_is_not_taken_for_breathing():
    with pytest.raises(InputError, match="no breathing"):
        reconstruct(
            simulate_scan(SimulateSettings(amplitude=0, positions=6, gap=30, samples=20, pixel=4)).scan
        )


def test_a_shift_or_a_held_breath_between_positions_is_named(subject):
    scan = simulate_scan(SimulateSettings(order="sequential", positions=6, samples=30, pixel=4), subject).scan
    moved = altered(scan, lambda images, time: shifted(images, time + 1e-3))
    with pytest.raises(InputError, match="positions 2 and 3"):
        screen(moved, slice_depths(moved))
    with pytest.raises(InputError, match="held their breath while position 2"):
        reconstruct(altered(scan, lambda images, time: held(images, time) if 0.3 < time[0] < 0.4 else images))


def test_after_a_local_change_the_shorter_part_is_not_trusted(simulated):
    def filling(images, time):
        return images + 300 * (time > 0.75) * (np.arange(images.shape[1]) > 66)[:, None] * (images > 200)

    result = reconstruct(altered(simulated.scan, filling))
    assert result.findings["changed_at_frame"] == pytest.approx(180, abs=12)
    assert result.trusted[:165].mean() > 0.8 and not result.trusted[195:].any()


@pytest.fixture(scope="module")
def cine(subject):
    plane = Grid((1, 90, 80), (-68, -120, 120), [(8, 0, 0), (0, 0, -3), (0, 3, 0)])
    made = simulate_series(SimulateSettings(kind="volumes", volumes=16, noise=0.04), subject, plane)
    frames, truth = (
        np.array([get(n).voxels for n in range(16)], np.float32) for get in (made.series.load, made.truth)
    )
    return frames, truth, plane, np.linspace(0, 1, 16)[:, None, None, None]


@pytest.mark.parametrize("change", [held, shifted, enhancing])
def test_a_fusion_is_still_nearer_the_truth_than_its_reference_frame(cine, change):
    frames, truth, plane, time = cine
    done = hold_breath(VolumeSeries.of(change(frames, time).astype(np.float32), plane))
    true = truth[0] if change is held else change(truth, time)[done.reference_frame]
    assert np.sqrt(np.mean((done.volume.voxels - true) ** 2)) < np.sqrt(
        np.mean((done.reference.voxels - true) ** 2)
    )


def test_noise_is_not_fused(cine):
    with pytest.raises(InputError, match="no frame could be aligned"):
        hold_breath(VolumeSeries.of(noise(cine[0], None), cine[2]))
