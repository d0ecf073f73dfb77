import numpy as np
import pytest
from scipy.signal import find_peaks

import respmotion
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
