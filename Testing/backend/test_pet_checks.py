"""PET gates that must not be averaged as they are, and each check failing on a wrong result."""

import json
import shutil

import numpy as np
import pytest

from respmotion import read_volume
from respmotion.cli import main
from respmotion.io.sequences import write_sequence
from respmotion.jobs import JOBS
from respmotion.pet.weights import weigh_gates
from respmotion.settings.pet import PetSettings
from respmotion.simulation.breathing import one_breath
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.values import Grid, Volume, VolumeSeries
from support.checkout import ROOT

STATES = one_breath(4)


@pytest.fixture(scope="module")
def grid(subject):
    return Grid.axial((22,) * 3, 5.5, subject.anatomy.lesion - [55, 55, 75])


@pytest.fixture(scope="module")
def gates(subject, grid):
    return np.array(
        [v.voxels for v in pet_gates(with_tracer(subject, 14), grid, STATES, np.full(4, 0.25), 0)]
    )


@pytest.fixture
def correct(subject, grid, tmp_path):
    """Gives the report, and the names of its failed checks."""

    def run(gates, states=STATES, motion_grid=grid, **settings):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        camera = subject.camera(motion_grid)
        write_sequence(folder / "pet.seq.nrrd", VolumeSeries.of(gates, grid))
        write_sequence(
            folder / "mr.seq.nrrd", VolumeSeries(4, lambda n: Volume(camera(states[n]), motion_grid))
        )
        report = JOBS["pet"].run(
            [folder / "pet.seq.nrrd"],
            folder / "out",
            PetSettings(motion=folder / "mr.seq.nrrd", reference="2", **settings),
            pictures=False,
        )
        return report, [check["check"] for check in report["checks"] if check["outcome"] == "failed"]

    return run


def test_a_nearly_empty_gate_is_left_out_and_the_lesion_keeps_its_peak(subject, gates, correct):
    whole, failed = correct(gates)
    assert failed == []
    report, failed = correct(gates * np.float32([1, 0.07, 1, 1])[:, None, None, None])
    assert (report["left_out"], failed, report["reliable"]) == ([1], ["Usable gates"], True)
    lesion = report["lesion"]["corrected"]
    assert lesion["peak"] == pytest.approx(whole["lesion"]["corrected"]["peak"], rel=0.05)
    assert lesion["centre_ras"] == pytest.approx(subject.anatomy.lesion * [-1, -1, 1], abs=2)
    assert "At RAS (76, 0, 2) mm, which is LPS (-76, 0, 2) mm" in report["summary"][-1]


@pytest.mark.parametrize("states", [0.4 * STATES, 1.6 * STATES], ids=["shallower", "deeper"])
def test_motion_from_other_breathing_than_the_pets_fails_a_check(gates, correct, states):
    report, failed = correct(gates, states)
    assert (failed, report["reliable"]) == (["Gates agree better"], False)


def test_motion_that_misses_the_lesion_fails_a_check(grid, gates, correct):
    report, failed = correct(gates, motion_grid=grid.cropped(np.s_[:12, :, :]), point="-76,0,2")
    assert "Coverage" in failed and not report["reliable"]


@pytest.mark.parametrize(
    ("levels", "durations", "in_counts", "wanted"),
    [
        ([5, 5, 0, 5], None, None, [1, 1, 0, 1]),
        ([5, 0, 0, 5], None, False, [1, 0, 0, 1]),
        ([5, 5, 3, 5], [1, 2, 3, 4], False, [1, 2, 0, 4]),
        ([5, 5, 50, 5], None, False, [1, 1, 0, 1]),
        ([3, 4, 5, 6], [1, 2, 3, 4], False, [1, 2, 3, 4]),  # tracer still being taken up
        ([1, 2, 9, 4], [1, 2, 9, 4], True, [1, 1, 1, 1]),
        ([1, 2, 9, 4], [1, 2, 9, 4], None, [1, 1, 1, 1]),
        ([1, 2, 9, 4], None, None, [1, 1, 1, 1]),
        ([1, 2, 1, 4], [1, 2, 9, 4], True, [1, 1, 0, 1]),
        ([5, 5, 5, 5], [1, 2, 9, 4], None, [1, 2, 9, 4]),
        ([5, 5, 5, 5], [1, 2, 9, 4], True, [1, 2, 9, 4]),  # called counts, but divided by the duration
    ],
)
def test_each_gate_counts_once_for_its_duration(levels, durations, in_counts, wanted):
    weighed = weigh_gates(np.array(levels, float), np.ones(4), durations and np.array(durations), in_counts)
    assert weighed.weights == pytest.approx(np.array(wanted) / sum(wanted))


def test_a_gate_of_a_few_counts_scaled_up_to_the_usual_activity_is_left_out():
    assert weigh_gates(np.full(4, 5.0), np.array([1, 1.5, 40, 1]), None, False).left_out.tolist() == [2]


@pytest.mark.parametrize("job", ["export", "plan", "pet"])
def test_what_is_made_from_an_unreliable_reconstruction_is_unreliable(gates, grid, tmp_path, job):
    result = shutil.copytree(ROOT / "Testing/fixtures/87063fd/joint", tmp_path / "4d")
    content = json.loads((result / "report.json").read_text())
    content["checks"].append({"check": "Steady scan", "outcome": "failed", "detail": "The patient moved."})
    (result / "report.json").write_text(json.dumps(content))
    words = [job, result, "--bins=2"]
    if job == "pet":
        write_sequence(tmp_path / "pet.seq.nrrd", VolumeSeries.of(gates[[2, 0]], grid))
        words = [job, tmp_path / "pet.seq.nrrd", "--motion", result, "--binning=amplitude", "--reference=0"]
    assert main([*map(str, words), "-o", str(tmp_path / "out"), "--no-pictures"]) == 3
    checks = json.loads((tmp_path / "out/report.json").read_text())["checks"]
    assert ("Steady scan", "failed") in [(check["check"], check["outcome"]) for check in checks]


def test_long_gates_of_counts_leave_no_hot_band_where_others_leave_the_image(gates, correct, tmp_path):
    correct(gates * np.float32([1, 2, 8, 2])[:, None, None, None])
    after, before = (
        read_volume(tmp_path / f"0/out/{n}.nrrd").voxels[0] for n in ("corrected", "uncorrected")
    )
    assert after.sum() == pytest.approx(before.sum(), rel=0.1)
