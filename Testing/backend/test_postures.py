"""What a scan holds besides breathing is found, and kept out of the states."""

from dataclasses import replace

import numpy as np
import pytest

from respmotion import InputError
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import simulate_scan
from respmotion.states.features import binned
from respmotion.states.finding import find_states
from respmotion.states.pace import pace_of
from respmotion.states.postures import shifted
from respmotion.states.shifts import find_postures
from respmotion.states.stillness import Stillness
from respmotion.values import Timing
from support.scans import altered

SMALL = {"positions": 6, "samples": 20, "pixel": 6}


def made(subject, **settings):
    return simulate_scan(SimulateSettings(**SMALL | settings), subject)


def postures_of(scan):
    return find_postures(scan, [Stillness.of(p, binned(p)) for p in scan.positions])[0]


def agreement(found, simulation):
    return np.corrcoef(found.alignment.signal, simulation.states[:, 0])[0, 1]


@pytest.fixture(scope="module")
def steady(subject):
    return made(subject)


def test_a_steady_scan_is_left_alone_though_it_breathes_deeper_and_coughs(subject):
    simulation = made(subject, deep_from=12, coughs=1, orientation="axial")
    found = find_states(simulation.scan)
    assert found.steadied is found.scan is simulation.scan
    assert (len(found.postures), found.changed_at, found.in_step) == (1, None, False)
    assert found.offset_variance.max() < 0.02


def test_a_late_shift_through_the_slices_and_settling_are_both_found(subject):
    simulation = made(subject, shift="3,0,-7", shift_at=0.85, settling=0.4)
    found = find_states(simulation.scan)
    assert found.postures.moves.tolist() == [102] and found.changed_at is None
    assert found.postures.shifts[1] == pytest.approx([3, 0, -7], abs=0.7)
    assert found.gains == pytest.approx(1 + 0.4 * np.exp(-simulation.scan.sample_of / 2), abs=0.04)
    assert found.scan.positions[0].images.dtype == np.int16
    assert agreement(found, simulation) > 0.98 and found.sound.all()


def test_an_axial_sweep_that_slides_through_the_breath_has_only_its_true_shift():
    sweeping = {"orientation": "axial", "positions": 14, "samples": 24, "pixel": 5, "lesion": 20, "seed": 704}
    scan = simulate_scan(SimulateSettings(**sweeping, coughs=1, shift="4,0,0", shift_at=0.7)).scan
    assert postures_of(scan).moves.tolist() == [235]


def test_a_patient_who_moves_back_is_in_the_first_posture_again(steady):
    def away(images, time):
        return np.where((time >= 0.35) & (time < 0.65), shifted(images, (0, 2)), images)

    found = find_states(scan := altered(steady.scan, away))
    assert found.postures.of_frame.tolist() == [0] * 42 + [1] * 36 + [0] * 42
    assert found.postures.pixels(scan.positions[0].plane, 1) == (0, 2)
    for steadied, true in zip(found.steadied.positions, steady.scan.positions):
        assert np.array_equal(steadied.images[..., :-2], true.images[..., :-2])


@pytest.mark.parametrize("shift_at", [0.5, 0.58])
def test_position_by_position_a_shift_is_seen_within_the_planes(subject, shift_at):
    simulation = made(subject, order="sequential", orientation="axial", shift="4,-3,0", shift_at=shift_at)
    postures = postures_of(simulation.scan)
    assert postures.moves == pytest.approx([120 * shift_at], abs=1)
    assert postures.shifts[1] == pytest.approx([4, -3, 0], abs=0.7)
    assert abs(postures.unseen) == pytest.approx(np.array([[0, 0, 1]]))


@pytest.mark.parametrize(
    ("orientation", "shift", "frame"),
    [("sagittal", "-6,0,0", 68), ("sagittal", "5,0,0", 68), ("axial", "0,0,6", 50), ("coronal", "0,8,0", 60)],
)
def test_position_by_position_a_shift_through_the_slices_is_measured(subject, orientation, shift, frame):
    """The last is just as the position changes. Slanting anatomy makes the first look like one from head to foot."""
    simulation = made(subject, order="sequential", orientation=orientation, shift=shift, shift_at=frame / 120)
    postures = postures_of(simulation.scan)
    assert postures.moves.tolist() == [frame]
    moved = np.diff(postures.shifts[postures.of_frame[[0, -1]]], axis=0)[0]
    # Twice the deviation that the bounds give it.
    assert np.linalg.norm(moved - np.array(shift.split(","), float)) < 0.5 * np.linalg.norm(moved)


def test_position_by_position_a_shift_of_several_slices_is_noted_but_not_measured(subject):
    postures = postures_of(made(subject, order="sequential", shift="20,0,0", shift_at=0.59).scan)
    assert (len(postures), postures.unmeasured.tolist()) == (1, [71])


def test_position_by_position_what_scanners_and_coughs_do_is_no_shift(subject):
    def settling(images, time):
        return images * (1 + np.exp(-np.arange(len(images)))[:, None, None] * (images > 200))

    def repeating(images, time):
        return images[np.arange(len(images)) // 3 * 3]

    plain = made(subject, order="sequential", positions=8).scan
    turns = np.argsort([0, 2, 4, 6, 1, 3, 5, 7])
    interleaved = [replace(p, frames=20 * turn + np.arange(20)) for p, turn in zip(plain.positions, turns)]
    for scan in (
        made(subject, order="sequential", positions=8, coughs=5, seed=752, pixel=3).scan,
        altered(plain, settling),
        altered(made(subject, order="sequential", orientation="axial", samples=30).scan, repeating),
        replace(plain, positions=tuple(interleaved)),
    ):
        postures = postures_of(scan)
        assert (len(postures), postures.unmeasured.size) == (1, 0)


@pytest.mark.parametrize("orientation", ["sagittal", "axial"])
@pytest.mark.parametrize("seed", [9, 18, 24])
def test_position_by_position_coughs_near_a_change_of_position_are_no_shift(subject, orientation, seed):
    postures = postures_of(
        made(subject, order="sequential", orientation=orientation, coughs=3, seed=seed).scan
    )
    assert (len(postures), postures.unmeasured.size) == (1, 0)


def test_position_by_position_a_patient_may_stay_where_a_cough_put_them(subject):
    coughing = {"order": "sequential", "samples": 40, "coughs": 1, "seed": 3}
    frames = np.flatnonzero(made(subject, **coughing).course.coughing)
    postures = postures_of(made(subject, **coughing, shift="0,4,-5", shift_at=frames.mean() / 240).scan)
    assert postures.moves == pytest.approx([frames.mean()], abs=6)
    moved = np.diff(postures.shifts[postures.of_frame[[0, -1]]], axis=0)[0]
    assert np.linalg.norm(moved - [0, 4, -5]) < 0.5 * np.linalg.norm(moved)


@pytest.mark.parametrize("frame", [40, 100])
def test_position_by_position_a_leap_away_from_the_axial_slices_taken_is_noted(subject, frame):
    axial = {"order": "sequential", "orientation": "axial", "positions": 10}
    postures = postures_of(made(subject, **axial, shift="0,0,-8", shift_at=frame / 200).scan)
    assert (len(postures), postures.unmeasured.tolist()) == (1, [frame])


def test_position_by_position_a_change_of_gain_is_no_leap(subject):
    scan = made(subject, order="sequential").scan
    postures = postures_of(altered(scan, lambda images, time: images * np.where(time < 0.5, 1, 1.3)))
    assert (len(postures), postures.unmeasured.size) == (1, 0)


def test_position_by_position_blank_slices_are_no_leap(subject):
    scan = made(subject, order="sequential", positions=9).scan
    assert postures_of(altered(scan, lambda images, time: images * (time < 7 / 9))).unmeasured.size == 0


def test_a_cough_may_fill_one_of_two_visits_to_a_position(subject):
    for seed in (9, 21):
        passes = [
            made(subject, order="sequential", positions=5, samples=8, coughs=3, seed=seed + n).scan
            for n in (0, 100)
        ]
        positions = [
            replace(a, images=np.concatenate([a.images, b.images]), frames=np.r_[a.frames, b.frames + 40])
            for a, b in zip(*(own.positions for own in passes))
        ]
        timing = Timing("per-slice", "test", 0.27 * np.arange(80))
        assert len(postures_of(replace(passes[0], positions=tuple(positions), timing=timing)).of_frame) == 80


def test_position_by_position_a_long_sigh_is_no_shift():
    sighing = {"positions": 18, "samples": 30, "pixel": 6, "deep_from": 12, "period": 5, "seed": 824}
    scan = simulate_scan(SimulateSettings(orientation="coronal", order="sequential", **sighing)).scan
    postures = postures_of(scan)
    assert (len(postures), postures.unmeasured.size) == (1, 0)


def test_position_by_position_a_shift_beside_the_spine_is_not_taken_for_a_cough():
    shifting = {"positions": 18, "samples": 30, "pixel": 6, "shift": "7,0,0", "shift_at": 0.25, "seed": 841}
    postures = postures_of(simulate_scan(SimulateSettings(order="sequential", **shifting)).scan)
    assert [*postures.moves, *postures.unmeasured] == [135]


def test_axial_slices_in_step_name_no_cue_for_inhale(subject):
    axial = {"orientation": "axial", "thickness": 5, "positions": 12}
    alignment = find_states(made(subject, **axial, period=3.24, irregularity=0.1).scan).alignment
    assert alignment.pace.unsorted and alignment.polarity.cue is None


@pytest.mark.parametrize(("seed", "size"), [(11, (16, 12, 6)), (102, (12, 30, 4))])
def test_position_by_position_the_edge_of_the_heart_is_no_shift(seed, size):
    settings = SimulateSettings(
        **dict(zip(("positions", "samples", "pixel"), size)), order="sequential", seed=seed
    )
    assert len(postures_of(simulate_scan(settings).scan)) == 1


def test_a_slow_slide_is_neither_a_move_nor_a_state(steady):
    def sliding(images, time):
        return images + time * (shifted(images, (0, 1)) - images)

    found = find_states(altered(steady.scan, sliding))
    assert (len(found.postures), found.changed_at) == (1, None)
    assert abs(np.corrcoef(np.arange(120), found.alignment.states.T)[0, 1:]).max() < 0.3


def test_contrast_agent_is_flagged(steady):
    def filling(images, time):
        return images + 300 * (time > 0.7) * (np.arange(images.shape[1]) > 40)[:, None] * (images > 200)

    assert find_states(altered(steady.scan, filling)).changed_at == pytest.approx(84, abs=9)


def test_a_scan_without_breathing_is_still_refused(steady):
    with pytest.raises(InputError, match="no breathing"):
        find_states(altered(steady.scan, lambda images, time: images[:1] * (1 + 0.5 * time)))


def test_the_usual_breath_is_not_that_of_a_few_long_sighs(steady):
    times = steady.scan.timing.times
    turns = np.interp(times, np.cumsum([0, 2.4, 2.4, 2.4, 8, 2.4, 2.4, 8, 2.4, 2.4]), np.arange(10))
    signal = np.sin(np.pi * turns) ** 2 * np.where(np.isin(turns.astype(int), [3, 6]), 4, 1)
    assert pace_of(steady.scan, signal, None).breath_s == pytest.approx(2.4, abs=0.4)


def test_a_child_is_followed(subject):
    simulation = made(subject, period=1.2, slice_time=0.15)
    found = find_states(simulation.scan)
    assert agreement(found, simulation) > 0.98
    assert found.breath_s == pytest.approx(1.2, rel=0.1)


@pytest.mark.parametrize("breaths", [1, 2])
def test_a_sweep_in_step_with_breathing_is_mended(subject, breaths):
    simulation = made(subject, positions=12, slice_time=0.3 * breaths, period=3.6, irregularity=0.2)
    found, true = find_states(simulation.scan), simulation.states[:, 0]
    assert found.in_step and agreement(found, simulation) > 0.95
    assert (found.sweep_s, found.breath_s) == pytest.approx((3.6 * breaths, 3.6), rel=0.03)
    errors = found.alignment.states[:, 0] - (true - true.mean()) / true.std()
    offsets = np.array([errors[position.frames].mean() for position in simulation.scan.positions])
    assert 0.05 < np.mean(offsets**2 / found.offset_variance) < 2


def test_without_times_a_sweep_in_exact_step_is_mended_by_the_order_of_its_slices(subject):
    simulation = made(subject, positions=12, slice_time=0.3, period=3.6, irregularity=0)
    untimed = find_states(replace(simulation.scan, timing=Timing("none", "test")))
    assert untimed.in_step and untimed.breath_s is None and agreement(untimed, simulation) > 0.9
