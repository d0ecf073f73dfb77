"""Each check fails on a result that is really wrong, and passes on the same job done right."""

import json
from dataclasses import replace

import numpy as np
import pytest

from respmotion import calibrate, write_volume
from respmotion.convergence import ConvergenceWarning
from respmotion.io.images import read_field
from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.reconstruction import joint
from respmotion.registration.engine import without_folds
from respmotion.simulation.breathing import breathing
from respmotion.simulation.export import write_scan
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries
from support.scans import altered, ball, imaged, planes_of, states_of, with_noise_at

TIMES = 0.3 * np.arange(96)
STATES = breathing(TIMES, np.random.default_rng(0)) * [1, 1, 1, 0]


def saved(scan, folder):
    write_scan(folder, scan, 8)
    return folder


@pytest.fixture(scope="module")
def narrow(subject):
    return imaged(subject, planes_of(subject, "sagittal", 4), STATES, TIMES)


def misalign(monkeypatch, spoil):
    """`spoil(values, scan)` is given the states, the signal and the 3D model's weights.

    The model is fitted first, since it would mend much of the damage.
    """
    find_states, fit_slices = joint.states_of, joint.fit_slices

    def spoilt(scan, *others):
        found = find_states(scan, *others)
        fit, aligned = fit_slices(found), found.alignment
        model = replace(fit.model, weights=spoil(fit.model.weights, scan))
        monkeypatch.setattr(joint, "fit_slices", lambda _: replace(fit, model=model))
        aligned = replace(aligned, states=spoil(aligned.states, scan), signal=spoil(aligned.signal, scan))
        return replace(found, alignment=aligned)

    monkeypatch.setattr(joint, "states_of", spoilt)


@pytest.mark.parametrize(
    ("orientation", "gap", "turned"),
    [("sagittal", 8, (1, 3)), ("axial", 8, (1, 3)), ("coronal", 6, (2,)), ("sagittal", 50, (1, 3))],
)
def test_positions_that_breathe_against_each_other(
    subject, failed_checks, tmp_path, monkeypatch, orientation, gap, turned
):
    scan = saved(imaged(subject, planes_of(subject, orientation, 4, gap), STATES), tmp_path / "untimed")
    assert failed_checks("reconstruct", scan) == set()
    misalign(monkeypatch, lambda values, s: (values.T * np.where(np.isin(s.position_of, turned), -1, 1)).T)
    assert "Positions in step" in failed_checks("reconstruct", scan)


def test_a_left_side_that_breathes_against_the_right(subject, failed_checks, tmp_path, monkeypatch):
    scan = saved(imaged(subject, planes_of(subject, "sagittal", 6, 36), STATES, TIMES), tmp_path / "wide")
    assert failed_checks("reconstruct", scan) == set()
    misalign(monkeypatch, lambda values, s: (values.T * np.where(s.position_of < 3, -1, 1)).T)
    assert "Left and right diaphragm" in failed_checks("reconstruct", scan)


def test_states_that_have_nothing_to_do_with_the_slices(narrow, failed_checks, tmp_path, monkeypatch):
    misalign(monkeypatch, lambda values, _: np.random.default_rng(0).permutation(values))
    assert "Held-out slices" in failed_checks("reconstruct", saved(narrow, tmp_path / "scan"))


def test_too_few_samples_and_a_lasting_change(narrow, failed_checks, tmp_path):
    def filling(images, time):
        filled = (time > 0.7) * (np.arange(images.shape[1]) > 54)[:, None] * (images > 200)
        return np.where(filled, images + 300, images)

    assert "Enough samples" in failed_checks("reconstruct", saved(narrow.first(28), tmp_path / "short"))
    changed = saved(altered(narrow, filling), tmp_path / "changed")
    assert failed_checks("reconstruct", changed) == {"Steady scan", "Confidence"}
    assert not json.loads((tmp_path / "checked1/report.json").read_text())["reliable"]


@pytest.mark.slow
def test_a_tracker_that_is_fed_noise(subject, failed_checks, tmp_path):
    narrow = imaged(subject, planes_of(subject, "sagittal", 4, pixel=3), STATES, TIMES)
    assert failed_checks("track", saved(narrow, tmp_path / "clean")) == set()
    assert failed_checks("track", saved(with_noise_at(narrow, range(70, 90)), tmp_path / "noise")) == {
        "Confidence"
    }


@pytest.fixture(scope="module")
def pictures(subject):
    """A sagittal slice, in eight states from exhale to inhale."""
    (plane,) = planes_of(subject, "sagittal", 1, pixel=3)
    images = imaged(subject, [plane], states_of(np.linspace(0, 1, 8))).positions[0].images
    return images[:, None].astype(np.float32), plane


def swallowed(image):
    """Without 60 mm of lung and liver, which no motion can explain."""
    return np.concatenate([image[:, :35], image[:, 55:], image[:, -1:].repeat(20, 1)], axis=1)


def swapped(image):
    return np.interp(image, [100, 300, 400, 600, 900], [100, 600, 700, 150, 100]).astype(np.float32)


def noise_like(image):
    return np.random.default_rng(0).permutation(image.ravel()).reshape(image.shape)


@pytest.mark.parametrize(
    ("frame", "change", "check"),
    [
        (7, np.copy, None),
        (0, swapped, "Same contrast"),
        (7, swapped, "Same contrast"),
        (0, noise_like, "Likeness"),
        (0, swallowed, "Folding"),
    ],
)
def test_a_registration(pictures, failed_checks, tmp_path, frame, change, check):
    images, plane = pictures
    write_volume(tmp_path / "a.nrrd", Volume(images[0], plane))
    write_volume(tmp_path / "b.nrrd", Volume(change(images[frame]), plane))
    failed = failed_checks("register", tmp_path / "a.nrrd", tmp_path / "b.nrrd", "--inverse")
    assert check in failed if check else not failed
    longest = np.linalg.norm(read_field(tmp_path / "checked0/field.nrrd").vectors, axis=0).max()
    assert longest <= json.loads((tmp_path / "checked0/report.json").read_text())["motion_max_mm"] + 1e-3


@pytest.mark.parametrize(
    ("change", "gates"),
    [
        (swallowed, {"Folding", "Inverse consistency"}),
        (lambda image: np.roll(image, 30, 1), {"Boundary agreement"}),
        (noise_like, {"Residual"}),
        (lambda image: 1.5 * image, {"Contrast"}),
    ],
)
def test_a_frame_that_fails_a_gate_spoils_only_what_needs_every_frame(
    pictures, command, tmp_path, change, gates
):
    images, plane = pictures[0].copy(), pictures[1]
    images[6] = change(images[6])
    write_sequence(series := tmp_path / "s.seq.nrrd", VolumeSeries.of(images, plane))
    printed = command("breathhold", series, "-o", tmp_path / "a", "--no-pictures")
    assert all(f"{gate}. Left out: frame 6." in printed for gate in gates), printed
    command("breathhold", series, "-o", tmp_path / "b", "--no-pictures", "--reference=mid-position", exits=3)


def test_a_trace_of_something_else(pictures, failed_checks, tmp_path):
    write_sequence(series := tmp_path / "s.seq.nrrd", VolumeSeries.of(*pictures))
    write_table(tmp_path / "t.csv", {"signal": np.arange(8) % 2})
    assert failed_checks("breathhold", series, "--trace", tmp_path / "t.csv") == {"Trace fits the images"}


def rough_field(mm):
    return DisplacementField(np.random.default_rng(0).normal(0, mm, (3, 6, 7, 8)), Grid.axial((6, 7, 8), 4))


@pytest.mark.filterwarnings("error")
def test_a_field_that_slides_and_turns_is_still_inverted():
    grid = Grid.axial((1, 40, 40), 3)
    vectors = np.zeros((3, *grid.shape))
    vectors[0, :, 20:], vectors[1, :, :, 20:] = 25, -12
    (field,) = without_folds([DisplacementField(vectors, grid)])
    assert abs(field.inverse().then(field).vectors).max() < 0.5


def test_solvers_that_fall_short_say_so(narrow, monkeypatch):
    monkeypatch.setattr("respmotion.values.inversion._NEWTON_STEPS", 0)
    with pytest.warns(ConvergenceWarning, match="Inversion"):
        rough_field(9).inverse()
    monkeypatch.setattr("respmotion.registration.folding._ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="Removal of folds"):
        assert without_folds([rough_field(9)])[0].jacobian().min() < 0
    monkeypatch.setattr("respmotion.motion.running._ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="conjugate gradient"):
        calibrate(narrow.first(48))


def test_in_a_job_that_is_a_failed_check_even_from_a_worker_thread(
    pictures, failed_checks, tmp_path, monkeypatch
):
    for name in ("_PLAIN_STEPS", "_NEWTON_STEPS"):
        monkeypatch.setattr(f"respmotion.values.inversion.{name}", 0)
    for n in (0, 7):
        write_volume(tmp_path / f"{n}.nrrd", Volume(pictures[0][n], pictures[1]))
    assert failed_checks("register", tmp_path / "0.nrrd", tmp_path / "7.nrrd", "--inverse") == {"Convergence"}


def test_a_file_from_an_unreliable_result_brings_its_failed_checks_along(narrow, failed_checks, tmp_path):
    failed_checks(
        "reconstruct", saved(narrow.first(28), tmp_path / "short"), "--bins=3", output=tmp_path / "4d"
    )
    assert "Enough samples" in failed_checks("breathhold", tmp_path / "4d/volumes.seq.nrrd")


def test_doubtful_frames_of_a_cine_spoil_a_contours_path_but_not_its_bins(subject, command, tmp_path):
    cine = imaged(subject, planes_of(subject, "sagittal", 1), STATES, TIMES)
    spoilt = saved(with_noise_at(cine, range(2, 96, 4)), tmp_path / "cine")
    assert "Failed check: Confidence" in command(
        "reconstruct", spoilt, "-o", tmp_path / "4d", "--no-pictures"
    )
    command("plan", tmp_path / "4d", "-o", tmp_path / "bins")
    plane = cine.positions[0].plane
    write_volume(tmp_path / "c.nrrd", ball(plane, plane.centre, 15))
    contour = ("--contour", tmp_path / "c.nrrd", "--contour-frame", 0)
    assert "Confidence. In the input" in command(
        "plan", tmp_path / "4d", "-o", tmp_path / "path", *contour, exits=3
    )
