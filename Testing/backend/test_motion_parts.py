"""Parts of the 3D model, against closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest

from respmotion.jobs.motion import check_bounds
from respmotion.jobs.report import in_words
from respmotion.motion.rebasing import carrying_from
from respmotion.motion.slices.coughs import coughs_in
from respmotion.motion.slices.pulse import pulse_in
from respmotion.motion.slices.reading import Reading
from respmotion.motion.slices.switches import jump_equations
from respmotion.motion.slices.unseen import shifts_through
from respmotion.states.anatomy import shares_anatomy
from respmotion.states.breaks import break_in
from respmotion.states.chronology import Chronology, chronology_of
from respmotion.states.stillness import Stillness
from respmotion.values import Grid, SlicePosition, SliceScan, Timing
from respmotion.values.motion import MotionModel, Uncertainty

NODES = Grid.axial((5, 5, 5), 20.0, (-40, -40, -40))


def scan_of(visits, times=None, image=lambda p: np.zeros((2, 2))):
    positions = []
    for p in range(visits.max() + 1):
        frames = np.flatnonzero(visits == p)
        plane = Grid.axial((1, *image(p).shape), 6.0, (0, 0, 6 * p))
        positions.append(SlicePosition(plane, np.tile(image(p), (len(frames), 1, 1)), frames))
    return SliceScan(tuple(positions), Timing("none" if times is None else "per-slice", "test", times))


def breathing(count, seed):
    return np.sin(np.cumsum(0.45 + 0.15 * np.sin(np.arange(count) / 11 + seed)))


@pytest.mark.parametrize("seed", range(6))
def test_the_order_within_a_sweep_is_recovered(seed):
    rng = np.random.default_rng(seed)
    count, stride = rng.integers(9, 30), rng.integers(1, 5)
    sweep = np.argsort(np.arange(count) % stride, kind="stable")[:: rng.choice([-1, 1])]
    order = (np.arange(12)[:, None] * count + sweep).ravel()
    scan, depth = scan_of(np.tile(np.arange(count), 12)), np.empty(len(order))
    depth[order] = breathing(len(order), seed) + rng.normal(0, 0.05, len(order))
    assert chronology_of(scan, depth).order.tolist() == order.tolist()
    assert chronology_of(scan, rng.permutation(depth)) is None


@pytest.mark.parametrize("wander", [0, 1.5])
def test_jumps_between_positions_give_their_offsets_unless_the_scanner_paused(wander):
    visits, offsets = np.arange(6).repeat(40), np.array([0, 0.5, -0.3, 0.2, 0.9, 0.4])
    level = wander * np.sin(np.arange(240) / 17)
    states, sound = (breathing(240, 0) + level + offsets[visits])[:, None], np.ones(240, bool)
    matrix, right_side = jump_equations(scan_of(visits, 0.3 * np.arange(240)), states, sound)
    found = np.linalg.lstsq(matrix.reshape(6, 6), right_side.ravel(), rcond=1e-9)[0]
    assert found == pytest.approx(offsets.mean() - offsets, abs=0.02)
    # Every jump is trusted to within 0.1, and what a position's scale adds away from exhale.
    allowed = np.hypot(0.1, 0.06 * (states[39:-1:40, 0] - np.percentile(states, 10)))
    assert (-matrix.reshape(6, 6).diagonal(1) > allowed**-2).all()
    assert not jump_equations(scan_of(visits, 0.3 * np.arange(240) + 5 * visits), states, sound)[0].any()


def test_a_common_fall_in_brightness_is_not_shared_anatomy():
    textures, fall = np.random.default_rng(0).normal(size=(4, 30, 30)), np.linspace(0, 3, 30)[:, None]
    for image, shared in (
        (lambda p: textures[p] + fall, False),
        (lambda p: textures[p] / 3 + textures[0], True),
    ):
        scan = scan_of(np.arange(4), image=image)
        assert shares_anatomy(scan, scan.stacks[0]) == shared


def test_a_stretch_is_carried_from_one_state_to_another():
    """Frame n shows the reference's tissue from x (1 + w_n / 10), so x goes to x (10 + w_0) / (10 + w_n)."""
    weights = np.linspace(-1, 1, 21)[:, None]
    backward = MotionModel(NODES, np.moveaxis(NODES.points(), -1, 0)[None] / 10, weights, forward=False)
    forward, point = (
        carrying_from(backward, weights[3], Grid.axial((3, 3, 3), 20.0, (-20, -20, -20))),
        np.ones(3) * 12,
    )
    carried = point + forward.weights @ forward.modes_at(point[None])[:, 0]
    assert carried == pytest.approx(point * (10 + weights[3]) / (10 + weights), abs=0.02)


def test_bounds_add_the_three_errors_of_a_frame_and_of_the_one_drawn_on():
    modes = np.zeros((1, 3, *NODES.shape), np.float32) + np.reshape([0, 3, 4], (3, 1, 1, 1))
    known = Uncertainty(np.full((2, 1, 1), 0.04), np.full((1, *NODES.shape), 0.25), np.array([0.0, 2.0]))
    model = MotionModel(NODES, modes, np.array([[0.0], [2.0]]), False, uncertainty=known)
    assert model.bounds(np.zeros((1, 3)))[:, 0] == pytest.approx(1.96 * np.sqrt([1, 1 + 2 + 1]))
    assert model.bounds(np.zeros((1, 3)), np.array([0]))[1, 0] == pytest.approx(1.96 * np.sqrt(5))


@pytest.mark.parametrize("seed", range(4))
def test_a_lasting_change_breaks_a_position_but_a_sigh_does_not(seed):
    rng, count = np.random.default_rng(seed), (40, 330)[seed % 2]
    at, (breath, change) = int(rng.integers(8, count - 8)), rng.normal(size=(2, 12, 12))
    depth = breathing(count, seed) + 3 * np.exp(-(((np.arange(count) - count // 2) / 2) ** 2))
    images = depth[:, None, None] * breath + rng.normal(0, 0.1, (count, 12, 12))
    for size, frame in ((0, None), (0.5, 100 + at)):
        changed = (images + size * change * (np.arange(count) >= at)[:, None, None]).astype(np.float32)
        view = Stillness.learned(Grid.axial((1, 12, 12), 5.0), changed, 100 + np.arange(count))
        assert break_in(view, (None, None)) == frame


def test_the_pulse_is_taken_from_the_positions_that_show_it():
    visits, times = np.arange(8).repeat(30), 0.27 * np.arange(240)
    breath, beat = np.sin(2 * np.pi * times / 4), 0.4 * np.sin(2 * np.pi * 1.2 * times) * (visits == 3)
    for clock in (times, times[::2].repeat(2)):
        found = pulse_in((breath + beat)[:, None], scan_of(visits, clock), 4.0)[:, 0]
        assert np.std(found - beat) < 0.3 * beat.std() and not found[visits == 6].any()


def test_images_go_back_to_the_planes_that_they_show():
    stack, aside = scan_of(np.arange(6)).stacks[0], np.array([0, 0, 0, -9, -9, -9.0])
    images = [np.full((2, 2), 6 * p + mm, np.float32) for p, mm in enumerate(aside)]
    assert np.array(stack.replanned(images, aside, blended=True))[:, 0, 0] == pytest.approx(
        [0, 6, 12, 18, 21, 21]
    )
    nearest = np.array(stack.replanned(images, aside - 1, blended=False))[:, 0, 0]
    assert nearest.tolist() == [0, 6, 12, 21, 21, 21]


@pytest.mark.parametrize("seed", range(4))
def test_a_step_within_a_position_is_a_shift_but_a_drift_or_a_new_position_is_none(seed):
    rng, visits = np.random.default_rng(seed), np.arange(4).repeat(30)
    frames, at = np.arange(120), 30 + int(rng.integers(3, 28))
    across = rng.normal(0, 0.1, 120) + 3.0 * visits + 0.08 * frames * (visits == 2) - 2.0 * (frames >= at)
    across[100] = 50
    depth = np.sin(0.45 * frames)
    ((frame, mm),) = shifts_through(scan_of(visits), across + depth, depth, frames != 100)
    assert (frame, mm) == (at, pytest.approx(2, abs=0.2))


def test_a_deep_breath_that_reads_as_a_move_through_the_slices_is_no_shift():
    depth = 3 * np.tanh((np.arange(20) - 12) / 0.8)
    assert (
        shifts_through(scan_of(np.zeros(20, int)), 0.5 * depth + 0.1 * depth**2, depth, np.ones(20, bool))
        == []
    )


def breaths_with_a_sigh(interval):
    angles, sizes = 0.45 * np.arange(280), np.ones(280)
    sizes[140:154] = 4
    states = np.column_stack(
        [sizes * (1 - np.cos(angles)), sizes * np.sin(angles) * (1 - np.cos(angles)) / 2]
    )
    return states, np.ones(280), Chronology(np.arange(280), interval * np.arange(280))


def cough_peaks(states, misfits, chronology):
    reading = Reading(states, None, None, misfits)
    return [cough.peak for cough in coughs_in(reading, states, np.ones((2, 1, 3)), chronology)]


@pytest.mark.parametrize("interval", [0.3, 1.0])
def test_a_cough_is_listed_but_a_sigh_is_not(interval):
    states, misfits, chronology = breaths_with_a_sigh(interval)
    states[59:62, 1] += [-3, 7, -3]
    assert cough_peaks(states, misfits, chronology) == [60]


def test_a_slight_jerk_is_a_cough_only_if_several_slices_are_unexplained():
    states, misfits, chronology = breaths_with_a_sigh(0.3)
    states[[60, 200, 201], 0] += [0.7, 5, -4]
    misfits[200:202] = 100  # corrupt slices
    assert cough_peaks(states, misfits, chronology) == []
    misfits[58:63] = 20
    assert cough_peaks(states, misfits, chronology) == [60]


@pytest.mark.parametrize("interval", [0.3, 0.45, 0.5])
def test_a_clock_of_whole_seconds_neither_hides_nor_makes_a_cough(interval):
    states, misfits, chronology = breaths_with_a_sigh(interval)
    states[59:62, 1] += [-3, 7, -3]
    assert cough_peaks(states, misfits, chronology._replace(times=np.floor(chronology.times))) == [60]


def test_lost_slices_are_no_cough():
    states, misfits, chronology = breaths_with_a_sigh(0.3)
    kept = np.r_[:56, 63:280]
    assert (
        cough_peaks(3 * states[kept], misfits[kept], Chronology(np.arange(273), chronology.times[kept])) == []
    )


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        ({"shifts": [{"frame": 9}], "unseen_shifts": [[1, 0, 0]]}, "The patient shifted"),
        ({"shifts_through": [{"frame": 9, "least_mm": 2.0}]}, "The patient shifted"),
        ({"assumed_creep_mm": 4.0}, "may creep"),
        ({"assumed_creep_mm": 1.0}, "hardly show"),
    ],
)
def test_a_wide_bound_names_what_could_not_be_measured(findings, words):
    checks = []
    report = SimpleNamespace(check=lambda *given: checks.append(given))
    check_bounds(np.full(3, 5.0), findings, "modes", report, "the contour")
    ((_, passed, detail, _),) = checks
    assert not passed and words in detail


def test_what_a_failed_check_says_is_not_printed_twice():
    check = {"check": "Error bound", "outcome": "failed", "detail": "Far off. In step.", "essential": False}
    printed = in_words({"summary": ["In step.", "It moves."], "checks": [check]})
    assert printed.splitlines() == ["It moves.", "Failed check: Error bound. Far off. In step."]
