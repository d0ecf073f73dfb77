import json
from dataclasses import replace

import numpy as np
import pytest

import respmotion
from respmotion.io.dicom.writing import write_slice
from respmotion.io.gates import read_gate_table
from respmotion.io.images import read_field, read_volume
from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.pet.lesion import lesion_near
from respmotion.reconstruction.store import save_reconstruction
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import phantom_header
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.simulation.series import simulate_series
from respmotion.simulation.slices import simulate_scan
from respmotion.values import Grid, Volume, VolumeSeries


def around_lesion(subject, side, mm):
    return Grid.axial((side,) * 3, mm, subject.anatomy.lesion - [0, 0, 15] - mm * side / 2)


def assert_restored(folder, traced, states, shares):
    report, corrected = (
        json.loads((folder / "report.json").read_text()),
        read_volume(folder / "corrected.nrrd"),
    )
    true = pet_gates(traced, corrected.grid, states, shares, None)[report["reference_frame"]]
    wanted, found = lesion_near(true, traced.anatomy.lesion), report["lesion"]
    assert found["corrected"]["peak"] >= 0.95 * wanted.peak > found["uncorrected"]["peak"] / 0.8
    assert np.linalg.norm(found["corrected"]["centre"] - wanted.centre) < 1
    lesion = traced.trajectory(traced.anatomy.lesion, states)[report["reference_frame"]]
    assert np.linalg.norm(found["corrected"]["centre"] - lesion) < found["corrected"]["bound_mm"] < 3
    assert corrected.voxels.sum() == pytest.approx(true.voxels.sum(), rel=0.01)


@pytest.mark.slow
def test_a_gated_series_on_another_grid_restores_the_lesion(subject, command, tmp_path):
    motion = simulate_series(
        SimulateSettings(kind="phases", volumes=30), subject, around_lesion(subject, 48, 3.2)
    )
    traced, shares = with_tracer(subject, 13), np.full(30, 1 / 30)
    write_sequence(
        tmp_path / "pet.seq.nrrd",
        pet_gates(traced, around_lesion(subject, 44, 2.7), motion.states, shares, 0),
    )
    write_sequence(tmp_path / "mr.seq.nrrd", motion.series)
    command(
        "pet",
        tmp_path / "pet.seq.nrrd",
        "--motion",
        tmp_path / "mr.seq.nrrd",
        "-o",
        tmp_path / "out",
        "--save-fields",
    )
    assert_restored(tmp_path / "out", traced, motion.states, shares)
    to_inhale, path = (
        read_field(tmp_path / "out/fields/000.nrrd"),
        subject.trajectory(subject.anatomy.lesion, motion.states),
    )
    assert (
        np.linalg.norm(path[15] + to_inhale.at(path[15:16]) - path[0])
        < 1.5
        < 15
        < np.linalg.norm(path[15] - path[0])
    )


@pytest.mark.slow
def test_raw_slices_and_the_gates_times_restore_it_too(subject, command, refusal, tmp_path):
    made = simulate_scan(SimulateSettings(positions=12, samples=24, pixel=3), subject)
    (tmp_path / "4d").mkdir()
    save_reconstruction(respmotion.reconstruct(made.scan), tmp_path / "4d")
    frames, traced, shares = 100 + 3 * np.arange(30), with_tracer(subject, 13), np.full(30, 1 / 30)
    times, states = made.scan.timing.times[frames], made.states[frames] * [1, 1, 1, 0]
    write_table(tmp_path / "gates.csv", {"Gate": range(1, 31), "Start": times - 0.1, "End": times + 0.1})
    write_sequence(
        tmp_path / "pet.seq.nrrd", pet_gates(traced, around_lesion(subject, 40, 2.7), states, shares, 0)
    )
    words = ("pet", tmp_path / "pet.seq.nrrd", "--motion", tmp_path / "4d")
    command(*words, "--gates", tmp_path / "gates.csv", "-o", tmp_path / "out")
    assert_restored(tmp_path / "out", traced, states, shares)
    assert "--gates, or their --binning" in refusal(*words)


@pytest.mark.parametrize(
    ("unit", "mean"), [("BQML", (1 * 100 + 3 * 200) / 4), ("CNTS", 150), ("PROPCNTS", 150)]
)
def test_dicom_gates_are_weighted_by_duration_and_keep_their_units(subject, command, tmp_path, unit, mean):
    grid, header = around_lesion(subject, 16, 6), phantom_header("PT", 6)
    still = Volume(subject.camera(grid)(np.zeros(4)), grid)
    write_sequence(tmp_path / "mr.seq.nrrd", VolumeSeries(2, lambda _: still))
    (tmp_path / "pet").mkdir()
    for gate, k in np.ndindex(2, 16):
        tags = {
            "TriggerTime": 2000 * gate,
            "ActualFrameDuration": 1000 + 2000 * gate,
            "RescaleSlope": 10 + 10 * gate,
        }
        write_slice(
            tmp_path / f"pet/{k}-{gate}",
            header,
            grid.plane(k),
            np.full((16, 16), 10, np.int16),
            Units=unit,
            **tags,
        )
    command(
        "pet", tmp_path / "pet", "--motion", tmp_path / "mr.seq.nrrd", "--reference=0", "-o", tmp_path / "out"
    )
    assert read_volume(tmp_path / "out/corrected.nrrd").voxels == pytest.approx(mean, rel=1e-4)


def test_motion_that_does_not_fit_the_gates_is_refused(subject, refusal, tmp_path):
    motion = simulate_series(
        SimulateSettings(kind="phases", volumes=6), subject, grid := around_lesion(subject, 30, 4)
    )
    write_sequence(
        tmp_path / "pet.seq.nrrd", pet_gates(with_tracer(subject, 13), grid, motion.states, np.ones(6), 0)
    )
    elsewhere = replace(grid, origin=grid.origin + 300)
    for cause, series in {
        "6 PET gates do not fit 5": VolumeSeries(5, motion.series.load),
        "same space": VolumeSeries(6, lambda n: Volume(motion.series[n].voxels, elsewhere)),
        "same order": VolumeSeries(6, lambda n: motion.series[n - 3]),
    }.items():
        write_sequence(path := tmp_path / f"{len(cause)}{cause[-1]}.seq.nrrd", series)
        assert cause in refusal("pet", tmp_path / "pet.seq.nrrd", "--motion", path)


def test_gate_windows_are_summed_and_matched_by_the_clock(tmp_path):
    (tmp_path / "g.csv").write_text(
        "Gate;Start;End\n0;23:59:59;00:00:01\n1;00:00:01;00:00:02\n0;00:00:04;00:00:05\n"
    )
    table = read_gate_table(tmp_path / "g.csv", 2)
    assert table.durations.tolist() == [3, 1]
    assert table.frames_in(0, np.arange(10.0), 86398.5).tolist() == [1, 2, 6]
