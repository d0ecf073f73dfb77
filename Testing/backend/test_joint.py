from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from respmotion import AlignSettings, reconstruct
from respmotion.io.tables import write_table
from respmotion.reconstruction.quality import agreement
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.scoring import ReconstructionScore
from respmotion.simulation.slices import simulate_scan
from support.scans import keeping, with_noise_at


def scanned(subject, **settings):
    return simulate_scan(SimulateSettings(**{"positions": 6, "samples": 30, "pixel": 4} | settings), subject)


def error_ratio(simulated, result):
    score = ReconstructionScore(simulated)
    return score.error(result.frame) / score.best_stack_error()


@pytest.mark.parametrize(
    "protocol",
    [
        {},
        {"orientation": "coronal", "gated": True, "gap": 4},
        {"orientation": "axial"},
        {"orientation": "mixed"},
        {"order": "sequential"},
        {"scheme": "type2"},
        {"samples": 10},
        pytest.param({"samples": 500, "positions": 3, "pixel": 6}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_it_comes_near_the_best_stack_and_well_below_the_thesis(subject, protocol):
    simulated = scanned(subject, **protocol)
    ours, theirs = (
        error_ratio(simulated, reconstruct(simulated.scan, AlignSettings(method=m)))
        for m in ("joint", "sga-sim")
    )
    assert ours < min(1.3, 0.7 * theirs)


@pytest.mark.slow
def test_a_small_lesion_keeps_its_contrast_and_its_place():
    settings = SimulateSettings(lesion=5, positions=7, gap=4, samples=40, pixel=1.5, seed=2)
    simulated = simulate_scan(settings)
    result, frames = reconstruct(simulated.scan), range(5, 280, 23)
    path = simulated.subject.trajectory(simulated.subject.anatomy.lesion, simulated.states * [1, 1, 1, 0])
    points, contrasts, misses = result.frame(0).grid.points(), [], []
    for frame, true in zip(frames, simulated.truth(frames)):
        near = np.linalg.norm(points - path[frame], axis=-1) < 6
        seen = [
            volume.voxels[near] - np.median(volume.voxels[near]) for volume in (result.frame(frame), true)
        ]
        centres = [np.average(points[near], 0, (values - values.max() / 3).clip(0)) for values in seen]
        contrasts.append(seen[0].max() / seen[1].max())
        misses.append(np.linalg.norm(centres[0] - centres[1]))
    assert np.mean(contrasts) >= 0.9
    assert np.max(misses) <= 1


def test_confidence_falls_as_the_true_error_rises(simulated, reconstructed):
    result, score = reconstructed, ReconstructionScore(simulated, 60)
    errors = [
        np.std((result.frame(n).voxels - true)[score.region]) for n, true in zip(score.frames, score.truth)
    ]
    assert spearmanr(result.confidence[score.frames], errors)[0] < -0.4


def test_corrupt_slices_are_named_and_spoil_no_other_frame(simulated, reconstructed):
    clean, result = reconstructed, reconstruct(with_noise_at(simulated.scan, [40, 41, 130]))
    assert (clean.findings["corrupt_frames"], result.findings["corrupt_frames"]) == ([], [40, 41, 130])
    assert not result.trusted[[40, 41, 130]].any()
    assert error_ratio(simulated, result) < 1.1 * error_ratio(simulated, clean)


def test_a_depth_that_only_one_position_saw_has_a_low_confidence(subject):
    made = scanned(subject, gated=True, samples=60, seed=1)
    depth, scan = made.states[:, 0], made.scan
    kept = (depth < 0.5) | (np.arange(len(scan)) == depth.argmax())
    result = reconstruct(keeping(scan, kept))
    assert not result.trusted[depth[kept].argmax()]
    assert result.trusted.mean() > 0.9


def test_acquired_only_gives_nothing_but_acquired_slices(simulated):
    result = reconstruct(simulated.scan, AlignSettings(acquired_only=True))
    for image, position in zip(result.frame(33).voxels, simulated.scan.positions):
        assert (position.images == image).all(axis=(1, 2)).any()
    assert error_ratio(simulated, result) < 1.5


@pytest.mark.slow
def test_a_true_trace_helps_and_a_false_one_does_no_harm(subject, tmp_path):
    made, ratios = scanned(subject, orientation="axial", order="sequential"), {}
    for name, trace in {"true": made.states[:, 0], "false": made.states[::-1, 0]}.items():
        write_table(tmp_path / f"{name}.csv", {"time": made.scan.timing.times, "signal": trace})
        ratios[name] = error_ratio(
            made, reconstruct(made.scan, AlignSettings(navigator=tmp_path / f"{name}.csv"))
        )
    alone = error_ratio(made, reconstruct(made.scan))
    assert ratios["true"] < alone
    assert ratios["false"] < 1.15 * alone


@pytest.mark.slow
def test_the_measures_without_truth_tell_a_good_result_from_a_shuffled_one(subject):
    scan = scanned(subject, positions=9, gap=26, pixel=5).scan
    result = reconstruct(scan, AlignSettings(acquired_only=True))
    shuffled = replace(result, chosen=np.random.default_rng(0).permuted(result.chosen, axis=0))
    good, bad = agreement(result), agreement(shuffled)
    assert bad["diaphragm_correlation"] < 0.6 < 0.9 < good["diaphragm_correlation"]
    assert good["consistency_error"] < 0.6 * bad["consistency_error"]
    held = result.findings["held_out"]
    assert held["error"] < 0.5 * held["unsorted_error"]
    assert agreement(reconstruct(keeping(scan, scan.position_of < 3)))["diaphragm_correlation"] is None


def test_a_navigator_slice_ties_a_sequential_scan_together(subject, monkeypatch):
    visits = np.column_stack([np.arange(4).repeat(30), np.full(120, 4)]).ravel()
    monkeypatch.setattr("respmotion.simulation.slices._visits", lambda *_: visits)
    made = scanned(subject, orientation="mixed", positions=4, gap=30)
    assert error_ratio(made, reconstruct(made.scan)) < 1
