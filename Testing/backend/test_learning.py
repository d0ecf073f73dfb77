import json

import numpy as np
import pytest
import torch

import respmotion
from respmotion.breathhold.learned import LearnedSignal
from respmotion.breathhold.surrogate import smoothed
from respmotion.io.images import read_volume, write_volume
from respmotion.io.sequences import write_sequence
from respmotion.jobs.networks import load_segmenter
from respmotion.learning.alignment import SignalReader
from respmotion.learning.dqn import train_smoother
from respmotion.learning.from_monai import nets
from respmotion.registration.masks import dice
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.series import simulate_series, spoilt_traces
from respmotion.values import Grid, Volume, VolumeSeries


@pytest.fixture(scope="module")
def made(subject):
    grid = Grid.axial((24,) * 3, 5, subject.anatomy.dome - [45, 60, 65])
    return simulate_series(SimulateSettings(kind="volumes", volumes=20, noise=0.05), subject, grid)


@pytest.fixture(scope="module")
def unseen(made):
    settings = SimulateSettings(kind="volumes", volumes=8, noise=0.05, seed=1)
    return simulate_series(settings, made.subject, made.series[0].grid)


@pytest.fixture(scope="module")
def series_file(made, tmp_path_factory):
    write_sequence(file := tmp_path_factory.mktemp("series") / "s.seq.nrrd", made.series)
    return file


@pytest.fixture(scope="module")
def trained(made, series_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_volume(folder / "lung.nrrd", lung(made, 4))
    respmotion.run(
        "train", series_file, output=folder / "model", mask=folder / "lung.nrrd", steps=100, side=32
    )
    return folder


def lung(made, frame):
    true = made.truth(frame)
    return Volume((true.voxels < 180).astype(np.uint8), true.grid)


def test_a_unetr_learns_from_one_mask_and_outlines_frames_that_it_never_saw(made, trained):
    segment, held_out = (
        load_segmenter(trained / "model"),
        json.loads((trained / "model/report.json").read_text())["held_out"],
    )
    assert min(dice(segment(made.series[n]).voxels, lung(made, n).voxels) for n in held_out) > 0.9
    frame = made.series[2]
    turned = Grid(
        frame.grid.shape, frame.grid.to_points((23, 0, 0)), (frame.grid.steps * [[-1], [1], [1]])[[2, 0, 1]]
    )
    found = segment(Volume(frame.voxels[::-1].transpose(2, 0, 1), turned)).voxels
    assert dice(found.transpose(1, 2, 0)[::-1], segment(frame).voxels) > 0.999


def test_a_signal_learned_on_its_encoder_is_saved_and_applied_to_another_series(
    unseen, series_file, trained, command, refusal, tmp_path
):
    model = ("--model", trained / "model")
    command("breathhold", series_file, "-o", tmp_path / "a", *model, "--surrogate=learned")
    write_sequence(tmp_path / "b.seq.nrrd", unseen.series)
    saved = ("--surrogate-model", tmp_path / "a/surrogate.npz")
    command("breathhold", tmp_path / "b.seq.nrrd", "-o", tmp_path / "b", *model, *saved)
    report, rows = (
        json.loads((tmp_path / "b/report.json").read_text()),
        np.genfromtxt(tmp_path / "b/weights.csv", delimiter=",", names=True),
    )
    assert report["signal_source"] == "learned"
    assert np.corrcoef(rows["signal"], unseen.states[:, 0])[0, 1] > 0.95
    assert (
        dice(read_volume(tmp_path / "b/organs.nrrd").voxels, lung(unseen, report["reference_frame"]).voxels)
        > 0.9
    )
    assert "another --model" in refusal("breathhold", tmp_path / "b.seq.nrrd", *saved)


@pytest.mark.parametrize(
    "fault",
    [
        "60% dropouts",
        *(
            pytest.param(fault, marks=pytest.mark.slow)
            for fault in ("200 ms jitter", "30% noise", "no trace")
        ),
    ],
)
def test_the_learned_signal_survives_a_bad_trace_and_reads_frames_that_it_never_saw(made, unseen, fault):
    trace = spoilt_traces(made, 0)[fault]
    learned = LearnedSignal(trace and smoothed(trace, "ema"))
    learned(made.series, made.states[:, 0] + np.random.default_rng(0).normal(0, 0.05, 20), np.ones(20, bool))
    assert learned.generalises and learned.trace_used == bool(trace)
    read = LearnedSignal(reader=learned.reader)(unseen.series, np.zeros(8), np.ones(8, bool))
    assert np.corrcoef(read, unseen.states[:, 0])[0, 1] > 0.95


@pytest.mark.slow
def test_a_network_that_only_repeats_its_lesson_is_found_out(made):
    lesson, learned = np.random.default_rng(0).permutation(made.states[:, 0]), LearnedSignal()
    assert np.array_equal(learned(made.series, lesson, np.ones(20, bool)), lesson)
    assert learned.generalises is False


def test_a_network_that_learned_nothing_fails_its_checks_and_is_not_used(
    series_file, failed_checks, tmp_path, monkeypatch
):
    monkeypatch.setattr("respmotion.learning.alignment.optimise", lambda *_: None)
    job = ("breathhold", series_file)
    assert failed_checks(*job, "--surrogate=learned", output=tmp_path / "a") == {
        "Learned signal on held-out frames"
    }
    assert json.loads((tmp_path / "a/report.json").read_text())["signal_source"] == "images"
    monkeypatch.setattr(SignalReader, "__call__", lambda _, inputs: np.arange(len(inputs)) % 2.0)
    assert failed_checks(*job, "--surrogate-model", tmp_path / "a") == {"Learned signal fits the images"}


@pytest.mark.slow
def test_a_network_that_disagrees_with_held_out_masks_fails_its_check(
    made, series_file, failed_checks, tmp_path
):
    masks = np.array([lung(made, n).voxels for n in range(20)])
    masks[2::5, :, :, :8] = 0
    write_sequence(tmp_path / "m.seq.nrrd", VolumeSeries.of(masks, made.series[0].grid))
    options = ("--mask", tmp_path / "m.seq.nrrd", "--steps", 40, "--side", 32)
    assert failed_checks("train", series_file, *options) == {"Held-out images"}


class Payload:
    def __reduce__(self):
        return print, ("ran",)


def test_a_bundle_is_applied_as_configured_and_cannot_run_code(made, series_file, refusal, tmp_path):
    network_def = {"spatial_dims": 3, "in_channels": 1, "out_channels": 2, "channels": [4, 8], "strides": [2]}
    config = {
        "size": [16, 16, 16],
        "network_def": {"_target_": "monai.networks.nets.UNet"} | network_def,
        "preprocessing": {
            "transforms": [
                {"_target_": "LoadImaged", "keys": "image"},
                {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
                {"_target_": "Spacingd", "keys": "image", "pixdim": [4, 4, 4], "mode": "bilinear"},
                {
                    "_target_": "ScaleIntensityRanged",
                    "keys": "image",
                    "a_min": 0,
                    "a_max": 900,
                    "b_min": 0,
                    "b_max": 1,
                },
            ]
        },
        "inferer": {"roi_size": "@size"},
    }
    torch.manual_seed(0)
    network, file = nets.UNet(**network_def), tmp_path / "net.pt"

    def refused():
        return refusal("breathhold", series_file, "--model", file)

    torch.save(network.state_dict(), file)
    assert "inference.json" in refused()
    (tmp_path / "net.json").write_text(json.dumps(config))
    assert "never trained" in refused()
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    image, wanted = (
        torch.tensor(v.voxels.T[::-1, ::-1].copy())[None] for v in (made.series[0], lung(made, 0))
    )
    for _ in range(80):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(image[None] / 900), wanted.long()).backward()
        optimiser.step()
    torch.save({"model": network.state_dict()}, file)
    assert dice(load_segmenter(file)(made.series[3]).voxels, lung(made, 3).voxels) > 0.8
    torch.save({"model": Payload()}, file)
    assert "could run code" in refused()
    torch.save(network.state_dict(), file)
    for change in ({"_target_": "builtins.print"}, {"channels": "$print('ran')"}):
        (tmp_path / "net.json").write_text(
            json.dumps(config | {"network_def": config["network_def"] | change})
        )
        assert "cannot be opened" in refused()


def test_the_dqn_predicts_better_than_the_running_mean_that_it_adjusts():
    true = np.sin(np.arange(3000) * np.pi / 40) ** 2
    noisy = true + np.random.default_rng(0).normal(0, 0.03, 3000)
    predicted, mean = (
        train_smoother(noisy[:2000])(noisy[2000:]),
        np.convolve(noisy, 0.4 * 0.6 ** np.arange(30))[1999:2999],
    )
    assert np.std(predicted - true[2000:]) < 0.7 * np.std(mean - true[2000:])


def test_without_torch_the_job_says_what_to_install(series_file, refusal, monkeypatch):
    monkeypatch.setattr("respmotion.learning.find_spec", lambda _: None)
    assert "respmotion[learn]" in refusal("breathhold", series_file, "--surrogate=learned")
