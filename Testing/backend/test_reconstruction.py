import json
from dataclasses import replace

import numpy as np
import pytest

from respmotion import AlignSettings, InputError, open_reconstruction, reconstruct
from respmotion.io.tables import write_table
from respmotion.reconstruction.store import MANIFEST, save_reconstruction
from respmotion.registration.transport import transported
from respmotion.settings.reconstruct import METHODS
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import simulate_scan
from respmotion.states.depth import slice_depths
from respmotion.values import Grid
from support.scans import keeping

FROM_IMAGES = [method for method in METHODS if method != "pbnav"]


def mismatch(result, states):
    """Of the chosen slices' true depths, as a share of that of slices chosen at random."""
    depth = states[:, 0]
    chosen = [depth[p.frames][samples] for p, samples in zip(result.scan.positions, result.chosen.T)]
    return abs(chosen - depth).mean() / abs(depth[:, None] - depth).mean()


def small(simulated, **settings):
    return simulate_scan(
        SimulateSettings(**{"positions": 4, "samples": 30, "pixel": 5, "gated": True} | settings),
        simulated.subject,
    )


@pytest.mark.parametrize("method", FROM_IMAGES)
def test_every_method_sorts_the_phantom_and_repeats_itself(simulated, reconstructed, method):
    settings = AlignSettings(method=method)
    result = reconstruct(simulated.scan, settings)
    again = reconstructed if method == reconstructed.method else reconstruct(simulated.scan, settings)
    assert mismatch(result, simulated.states) < (0.7 if method == "sam" else 0.5)
    assert np.corrcoef(result.signal, simulated.states[:, 0])[0, 1] > 0.8
    assert np.array_equal(result.frame(17).voxels, again.frame(17).voxels)
    assert np.array_equal(result.chosen, again.chosen)


def test_a_field_is_transported_as_the_closed_form_says():
    nodes = Grid.axial((1, 9, 9), 10.0)
    stretch, shift = np.array([[0.2, 0.1], [-0.05, 0.3]]), np.array([2.0, -1.0])
    to_exhale = np.tensordot(stretch, 10.0 * np.indices((9, 9)) - 40, 1)
    found = transported(shift[:, None, None] * np.ones((9, 9)), to_exhale[None].astype(np.float32), nodes)
    assert (
        pytest.approx(np.tile(np.linalg.solve(np.eye(2) + stretch, shift), (9, 9, 1)), abs=1e-4) == found[0].T
    )


def test_a_navigator_is_matched_by_time_and_its_sign_does_not_matter(simulated, tmp_path):
    write_table(
        tmp_path / "nav.csv", {"time": simulated.scan.timing.times, "navigator": -simulated.states[:, 0]}
    )
    result = reconstruct(simulated.scan, AlignSettings(method="pbnav", navigator=tmp_path / "nav.csv"))
    assert mismatch(result, simulated.states) < 0.1
    assert np.corrcoef(result.signal, simulated.states[:, 0])[0, 1] > 0.97


@pytest.mark.parametrize("orientation", ["sagittal", "coronal", "axial"])
@pytest.mark.parametrize("contrast", [1, -1])
def test_inhale_is_told_from_motion_whatever_is_bright(simulated, orientation, contrast):
    made = small(simulated, orientation=orientation)
    scan = replace(
        made.scan, positions=tuple(replace(p, images=contrast * p.images) for p in made.scan.positions)
    )
    depths = list(slice_depths(scan).depths)
    assert np.corrcoef(scan.in_frame_order(depths), made.states[:, 0])[0, 1] > 0.8


@pytest.mark.parametrize("method", FROM_IMAGES)
def test_every_method_takes_mixed_orientations_unequal_counts_and_odd_sizes(simulated, method):
    scan = small(simulated, orientation="mixed", positions=3, samples=20, pixel=7).scan
    lost = np.random.default_rng(0).random(len(scan)) < 0.2
    blank = replace(scan.positions[0], images=np.zeros_like(scan.positions[0].images))
    odd = [keeping(scan, ~lost), keeping(scan, scan.sample_of < 2), keeping(scan, scan.position_of == 1)]
    for case in [*odd, replace(scan, positions=(blank, *scan.positions[1:]))]:
        result = reconstruct(case, AlignSettings(method=method))
        assert np.array_equal(result.chosen[np.arange(len(case)), case.position_of], case.sample_of)
        assert np.isfinite(result.frame(1).voxels).all()
        assert np.isfinite(result.signal).all()


def test_a_position_that_was_only_begun_is_left_out_and_a_lost_one_is_named(simulated):
    scan = small(simulated, order="sequential").scan
    result = reconstruct(keeping(scan, np.arange(len(scan)) < 92))
    assert len(result) == 90 and "only begun" in result.scan.notes[0]
    with pytest.raises(InputError, match="position 1"):
        reconstruct(keeping(scan, (scan.position_of != 1) | (scan.sample_of == 0)))


def test_a_saved_result_opens_whole_and_a_newer_or_damaged_one_is_refused(reconstructed, tmp_path):
    result = reconstructed
    save_reconstruction(result, tmp_path)
    opened = open_reconstruction(tmp_path)
    assert np.array_equal(opened.frame(100).voxels, result.frame(100).voxels)
    assert opened.frame(100).grid.matches(result.frame(100).grid)
    assert np.array_equal(opened.embeddings[0].points, result.embeddings[0].points)
    assert opened.scan.summary() == result.scan.summary()
    del opened
    np.save(tmp_path / "slices/images2.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="cannot be opened"):
        open_reconstruction(tmp_path)
    (tmp_path / MANIFEST).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        open_reconstruction(tmp_path)
