import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from respmotion.evaluation.tables import Figure
from respmotion.io.tables import write_table
from respmotion.pet.lesion import OFFSETS_MM, lesion_near, profiles
from respmotion.pet.method import correct_pet
from respmotion.reconstruction.methods import reconstruct
from respmotion.reconstruction.quality import agreement
from respmotion.settings.reconstruct import METHODS, AlignSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.settings.track import TrackerSettings
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.simulation.scoring import ReconstructionScore
from respmotion.simulation.slices import SimulatedScan, simulate_scan
from respmotion.tracking.calibration import calibrate
from respmotion.values import Grid, Volume

_TRACKERS = {
    "joint": TrackerSettings(),
    "aamm": TrackerSettings(method="aamm"),
    "aamm, no adaptation": TrackerSettings(method="aamm", no_adaptation=True),
    "aamm, no crossing slice": TrackerSettings(method="aamm", no_crossing=True),
}


def _scan(seed: int, quick: bool, settings: SimulateSettings) -> SimulatedScan:
    small = replace(
        settings,
        positions=4,
        gap=8 if settings.orientation == "coronal" else 50,
        samples=14,
        pixel=7,
    )
    return simulate_scan(replace(small if quick else settings, seed=seed, gated=True))


def _coronal(seed: int, quick: bool) -> SimulatedScan:
    return _scan(
        seed, quick, SimulateSettings(orientation="coronal", positions=16, gap=4, samples=50, pixel=3.5)
    )


def coronal(seed: int, quick: bool) -> Iterator[Figure]:
    made = _coronal(seed, quick)
    score, table = ReconstructionScore(made), "Thesis tables 5.2 to 5.5"
    with tempfile.TemporaryDirectory() as folder:
        write_table(navigator := Path(folder, "navigator.csv"), {"navigator": made.states[:, 0]})
        for method in METHODS:
            result = reconstruct(
                made.scan, AlignSettings(method=method, navigator=navigator if method == "pbnav" else None)
            )
            yield (
                table,
                method,
                "Error over the best stack's",
                score.error(result.frame) / score.best_stack_error(),
            )
            yield table, method, "Consistency error", agreement(result)["consistency_error"]


def mu(seed: int, quick: bool) -> Iterator[Figure]:
    score = ReconstructionScore(_coronal(seed, quick), 8)
    for method in ("sga-sim", "sga-reg", "sga-nn", "sga-lem", "full", "jmr"):
        for value in (0.001, 0.01, 0.1, 1, 10, 100)[:: 5 if quick else 1]:
            result = reconstruct(score.scan, AlignSettings(method=method, mu=value))
            yield (
                "Thesis figure 5.5",
                method,
                f"{value:g}",
                score.error(result.frame) / score.best_stack_error(),
            )


def sagittal(seed: int, quick: bool) -> Iterator[Figure]:
    made = _scan(seed, quick, SimulateSettings(scheme="type2", positions=20, gap=11, samples=100, pixel=4))
    score, table = ReconstructionScore(made), "Thesis figures 7.1 and 7.3"
    for method in ("joint", "sam", "sga-sim", "imbased"):
        result = reconstruct(made.scan, AlignSettings(method=method))
        yield (
            table,
            method,
            "Error over the best stack's",
            score.error(result.frame) / score.best_stack_error(),
        )
        yield table, method, "Left with right diaphragm", agreement(result)["diaphragm_correlation"]


def tracking(seed: int, quick: bool) -> Iterator[Figure]:
    sweeps = (6, 10) if quick else (10, 20)
    made = _scan(
        seed,
        quick,
        SimulateSettings(orientation="mixed", positions=18, gap=12, samples=30, pixel=4, deep_from=sweeps[1]),
    )
    scan, dome = made.scan, made.subject.anatomy.dome
    points = (dome + np.random.default_rng(0).uniform([-10, -40, -50], [30, 40, 30], (12, 3))) * np.tile(
        [[1, 1, 1], [-1, 1, 1]], (6, 1)
    )
    frames = np.flatnonzero(scan.sample_of >= sweeps[0])
    true = np.stack([made.subject.trajectory(point, made.states[frames]) for point in points], 1)
    deep = scan.sample_of[frames] >= sweeps[1]
    for name, settings in _TRACKERS.items():
        tracker, found = calibrate(scan.first(frames[0]), made.breath_hold(0.02), settings), []
        for frame in frames.tolist():
            tracker.update(
                scan.slice_at(frame), None if scan.timing.times is None else scan.timing.times[frame]
            )
            found.append(tracker.points(points))
        errors, table = np.linalg.norm(found - true, axis=2), "Thesis tables 6.1 to 6.3"
        yield table, name, "Quiet, mm", errors[~deep].mean()
        yield table, name, "Deep, mm", errors[deep].mean()
        yield (
            table,
            name,
            "Correlation with a navigator",
            np.corrcoef(np.array(found)[..., 2].mean(1), -made.states[frames, 0])[0, 1],
        )


def pet(seed: int, quick: bool) -> Iterator[Figure]:
    made, count = _coronal(seed, quick), 4 if quick else 30
    lesion, frames = made.subject.anatomy.lesion, list(range(20, 20 + count))
    traced, grid, shares = (
        with_tracer(made.subject, 13),
        Grid.axial((32, 16, 24), 2.7, lesion - [32, 20, 50]),
        np.full(count, 1 / count),
    )
    exhale = int(made.states[frames, 0].argmin())
    gates, still = (
        pet_gates(traced, grid, states, shares, noise)
        for states, noise in ((made.states[frames], seed), (made.states[frames], None))
    )
    images: dict[str, Volume] = {}
    for method in ("joint", "sga-reg", "sga-sim", "imbased")[: 1 if quick else 4]:
        done = correct_pet(
            gates, reconstruct(made.scan, AlignSettings(method=method)).frames(frames), None, str(exhale)
        )
        images |= {method: done.corrected, "uncorrected": done.uncorrected}
    true = lesion_near(still[exhale], lesion)
    for name, image in (images | {"motion-free": still[exhale]}).items():
        yield (
            "Thesis PET",
            name,
            "Peak over the motion-free one",
            lesion_near(image, true.centre).peak / true.peak,
        )
        for offset, value in list(zip(OFFSETS_MM, profiles(image, true.centre)[2]))[::4]:
            yield "Thesis PET profiles", name, f"{offset:g}", value
