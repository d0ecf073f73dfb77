import numpy as np
import pydicom
import pytest
from scipy.signal import find_peaks

import respmotion
from respmotion.errors import InputError
from respmotion.io.images import read_image_file
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import breathing
from respmotion.simulation.slices import simulate_scan
from respmotion.values import Grid, Volume


def test_breathing_is_irregular_with_sighs_and_hysteresis():
    diaphragm, chest, *_ = breathing.breathing(np.arange(0, 1200, 0.1), np.random.default_rng(0)).T
    peaks = find_peaks(diaphragm, prominence=0.3)[0]
    assert np.diff(peaks).std() > 0.1 * np.diff(peaks).mean()
    assert diaphragm[peaks].max() > 1.5 * np.median(diaphragm[peaks])
    halfway, rising = abs(diaphragm - 0.5) < 0.1, np.gradient(diaphragm) > 0
    assert chest[halfway & ~rising].mean() > chest[halfway & rising].mean() + 0.15


def test_type_1_shares_its_states_and_type_2_half_of_them():
    def shared(draw):
        first, second = draw((2, 100), np.random.default_rng(0))[..., 0]
        return len(np.intersect1d(first, second)) / len(np.unique(first))

    assert shared(breathing.shared_states) == 1
    assert 0.35 < shared(breathing.drawn_states) < 0.65


def test_the_lesion_is_drawn_where_the_truth_says_it_is(simulated):
    subject, states = simulated.subject, np.array([[0, 0, 0, 0], [1.3, 0.8, 0.3, 0]])
    path = subject.trajectory(subject.anatomy.lesion, states)
    assert path[0, 2] - path[1, 2] > 15
    for state, centre in zip(states, path):
        grid = Grid.axial((17, 17, 17), 1, centre - 8)
        bright = subject.camera(grid)(state) > 450
        assert grid.points()[bright].mean(0) == pytest.approx(centre, abs=0.7)


def test_organs_slide_along_a_wall_that_stays(simulated):
    body = simulated.subject.anatomy
    wall, organs = simulated.subject.modes(body.centre + np.array([[-0.85 * body.radii[0], 0, 0]]))
    assert wall[0, 0, 2] == 0 and organs[0, 0, 2] > 15


@pytest.mark.parametrize("scheme", ["continuous", "type1", "type2"])
def test_the_written_scan_reads_back_in_the_order_of_its_truth(tmp_path, scheme):
    settings = {"scheme": scheme, "positions": 5, "samples": 4, "pixel": 8}
    respmotion.run("simulate", output=tmp_path / "out", **settings)
    read, made = respmotion.read_scan(tmp_path / "out/dicom"), simulate_scan(SimulateSettings(**settings))
    assert np.array_equal(read.position_of, made.scan.position_of)
    assert np.array_equal(read.positions[3].images, made.scan.positions[3].images)
    assert read.timing.kind == made.scan.timing.kind
    assert np.array_equal(
        read_image_file(tmp_path / "out/truth.seq.nrrd").frames[7], made.truth([7])[0].voxels
    )


def test_the_users_own_volume_breathes(simulated, tmp_path):
    grid = Grid.axial((60, 50, 70), 5, (-172, -122, -147))
    volume = Volume(simulated.subject.camera(grid)(np.zeros(4)), grid)
    respmotion.write_volume(tmp_path / "own.nrrd", volume)
    made = simulate_scan(SimulateSettings(anatomy=tmp_path / "own.nrrd", positions=3, pixel=5, gated=True))
    assert np.corrcoef(respmotion.reconstruct(made.scan).signal, made.states[:, 0])[0, 1] > 0.9


def tiny(subject, **settings):
    return simulate_scan(
        SimulateSettings(**{"positions": 1, "samples": 200, "pixel": 10} | settings), subject
    )


def test_a_restless_patients_lesion_is_drawn_on_its_true_path(subject):
    made = tiny(subject, curve=3, lag=0.4, creep=5, shift="4,-3,6", coughs=2, prone=True)
    path, model = made.path(), made.motion(Grid.axial((9, 9, 9), 10, subject.anatomy.lesion - 40))
    for frame in (made.states[:, 0].argmax(), np.flatnonzero(made.course.coughing)[3], 199):
        grid = Grid.axial((15, 15, 15), 1, path[frame] - 7)
        bright = made.truth_on(grid, [frame])[0].voxels > 450
        assert grid.points()[bright].mean(0) == pytest.approx(path[frame], abs=0.7)
        assert path[frame] + model.field(frame).at(path[[frame]])[0] == pytest.approx(
            subject.anatomy.lesion, abs=1
        )


def test_departures_have_the_size_that_was_asked_for(subject):
    steady = tiny(subject)

    def moved(**settings):
        return tiny(subject, **settings).path() - steady.path()

    assert np.linalg.norm(moved(creep=5)[[0, -1]], axis=1) == pytest.approx([0, 5], abs=0.5)
    assert moved(shift="4,-3,6", shift_at=0.25)[[49, 50]] == pytest.approx(np.array([[0, 0, 0], [4, -3, 6]]))
    usual = (steady.states[:, 0] > 0) & (steady.states[:, 0] < 1)
    assert np.linalg.norm(moved(curve=3)[usual], axis=1).max() == pytest.approx(3, abs=0.5)
    # Late, the lesion is higher than it would be while the diaphragm descends.
    assert np.corrcoef(moved(lag=0.3)[:, 2], np.gradient(steady.states[:, 0]))[0, 1] > 0.8
    gains = tiny(subject, settling=0.4, fading=0.1).scan.positions[0].images.sum((1, 2))
    assert (gains / steady.scan.positions[0].images.sum((1, 2)))[[0, -1]] == pytest.approx(
        [1.4, 0.9], abs=0.03
    )


def test_a_prone_patients_back_rises(subject):
    back, front = subject.anatomy.centre + np.outer([0.95, -0.95], [0, subject.anatomy.radii[1], 0])
    for prone, rising, resting in ((False, front, back), (True, back, front)):
        made = tiny(subject, samples=40, prone=prone)
        assert np.ptp(made.path(rising)[:, 1]) > 3 > 0.5 > np.ptp(made.path(resting)[:, 1])


def test_regular_breaths_keep_step_with_a_sweep(subject):
    depths = tiny(subject, period=1.5, irregularity=0, slice_time=0.15).states[:, 0].reshape(-1, 10)
    assert np.ptp(depths.argmax(1)) == 0 and np.ptp(depths.mean(0)) > 0.8


def test_the_files_hold_the_thickness_and_the_departures(tmp_path, subject):
    settings = {
        "positions": 2,
        "samples": 4,
        "pixel": 10,
        "thickness": 5,
        "gap": 7,
        "shift": "0,0,9",
        "prone": True,
    }
    respmotion.run("simulate", output=tmp_path / "out", **settings)
    header, made = pydicom.dcmread(tmp_path / "out/dicom/00000.dcm"), tiny(subject, **settings)
    assert (header.SliceThickness, header.PatientPosition) == (5, "HFP")
    for scan in (made.scan, respmotion.read_scan(tmp_path / "out/dicom")):
        assert (scan.positions[0].plane.spacing[0], scan.stacks[0].grid.spacing[0]) == pytest.approx((5, 7))
    truth = np.genfromtxt(tmp_path / "out/truth.csv", delimiter=",", names=True)
    assert truth["lesion_z"] == pytest.approx(made.path()[:, 2], abs=0.01)
    assert truth["shift_z"].tolist() == [0] * 4 + [9] * 4


@pytest.mark.parametrize(
    "settings",
    [{"shift": "1,2"}, {"shift": "nan,0,0"}, {"kind": "pet", "creep": 2}, {"scheme": "type1", "coughs": 1}],
)
def test_departures_that_cannot_be_made_are_refused(settings):
    with pytest.raises(InputError, match=f"--{list(settings)[-1]}"):
        SimulateSettings(**settings)
