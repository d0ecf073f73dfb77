from collections.abc import Iterator

import numpy as np

from respmotion.breathhold.measures import paper_measures
from respmotion.breathhold.method import BreathHold, hold_breath
from respmotion.breathhold.surrogate import smoothed
from respmotion.evaluation.baselines import baselines
from respmotion.evaluation.tables import Figure
from respmotion.settings.breathhold import FusionSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import breathing
from respmotion.simulation.series import SimulatedSeries, simulate_series, spoilt_traces
from respmotion.simulation.slices import make_subject
from respmotion.values import Grid, Trace, Volume


def _series(seed: int, quick: bool) -> SimulatedSeries:
    settings = SimulateSettings(kind="volumes", volumes=6 if quick else 20, noise=0.06, seed=seed)
    subject, (side, mm) = make_subject(settings), (20, 6.0) if quick else (36, 3.5)
    return simulate_series(
        settings, subject, Grid.axial((side,) * 3, mm, subject.anatomy.dome - [45, 63, 75])
    )


def _scored(
    table: str, row: str, volume: Volume, held: BreathHold, made: SimulatedSeries
) -> Iterator[Figure]:
    paper, true = (
        paper_measures(volume, held.reference, held.distance, 5),
        made.truth(held.reference_frame).voxels,
    )
    # Away from the edges, where frames hold anatomy that the reference does not.
    error = np.mean((volume.voxels.astype(float) - true)[(np.s_[3:-3],) * 3] ** 2)
    yield table, row, "PSNR against the truth, dB", 10 * np.log10(float(np.ptp(true)) ** 2 / error)
    for column, key in {"SSIM": "ssim", "PSNR, dB": "psnr_db", "ESI_p95": "esi_p95"}.items():
        yield table, row, column, paper[key]


def fusion(seed: int, quick: bool) -> Iterator[Figure]:
    made, table = _series(seed, quick), "VBH tables 1 and 3"
    held = hold_breath(made.series)
    yield from _scored(table, "respmotion", held.volume, held, made)
    for name, register in baselines().items():
        aligned = [
            v.voxels if n == held.reference_frame else register(held.reference, v)
            for n, v in enumerate(made.series)
        ]
        yield from _scored(table, name, Volume(np.mean(aligned, 0), held.volume.grid), held, made)
    yield from _scored(
        table,
        "no alignment",
        Volume(np.mean([v.voxels for v in made.series], 0), held.volume.grid),
        held,
        made,
    )
    references = {
        "end-exhale": "end-exhale",
        "end-inhale": "end-inhale",
        "mean": str(abs(held.signal - held.signal.mean()).argmin()),
        "random": str(np.random.default_rng(seed).integers(len(made.series))),
    }
    yield from _scored("VBH table 5, references", "median", held.volume, held, made)
    for name, reference in references.items():
        other = hold_breath(made.series, FusionSettings(reference=reference))
        yield from _scored("VBH table 5, references", name, other.volume, other, made)


def surrogate(seed: int, quick: bool) -> Iterator[Figure]:
    from respmotion.breathhold.learned import LearnedSignal

    made, table = _series(seed, quick), "VBH table 2"
    traces = spoilt_traces(made, seed)
    cases = [
        ("clean", False),
        ("30% noise", False),
        ("60% dropouts", False),
        *((name, True) for name in list(traces)[1:]),
    ]
    for name, learned in cases[:: 7 if quick else 1]:
        trace = traces[name]
        held = (
            hold_breath(made.series, surrogate=LearnedSignal(trace and smoothed(trace, "ema")))
            if learned
            else hold_breath(made.series, trace=trace)
        )
        row = f"{name}, {'learned' if learned else 'EMA'}"
        yield (
            table,
            row,
            "Correlation with the true signal",
            np.corrcoef(held.signal, made.states[:, 0])[0, 1],
        )
        yield from _scored(table, row, held.volume, held, made)


def smoothers(seed: int, quick: bool) -> Iterator[Figure]:
    from respmotion.learning.dqn import train_smoother

    made, rng, clock = _series(seed, quick), np.random.default_rng(seed), np.arange(0, 400, 0.1)
    kinds = {"regular": np.sin(np.pi * clock / 4) ** 2, "irregular": breathing(clock, rng)[:, 0]}
    half = len(clock) // 2
    for kind, true in kinds.items():
        noisy = true + 0.3 * true.std() * rng.normal(size=len(clock))
        dqn, later = train_smoother(noisy[:half]), Trace(noisy[half:], clock[half:])
        found = {
            name: smoothed(later, key)
            for name, key in {"EMA": "ema", "Savitzky-Golay": "savgol", "none": "none"}.items()
        }
        for name, trace in (found | {"Double DQN": Trace(dqn(later.values), later.times)}).items():
            values = trace.at(half, later.times)
            yield (
                "VBH table 5, smoothers",
                name,
                f"RMS error, {kind}",
                np.sqrt(np.mean((values - true[half:]) ** 2)),
            )
            yield (
                "VBH table 5, smoothers",
                name,
                f"Total variation, {kind}",
                abs(np.diff(values)).sum() / abs(np.diff(true[half:])).sum(),
            )
    belt = spoilt_traces(made, seed)["30% noise"]
    assert belt and belt.times is not None
    times = np.arange(belt.times[0], belt.times[-1], 0.1)
    values = np.interp(times, belt.times, belt.values)
    for name, signal, smoothing in (("EMA", values, "ema"), ("Double DQN", dqn(values), "none")):
        held = hold_breath(made.series, FusionSettings(smoothing=smoothing), trace=Trace(signal, times))
        yield from _scored("VBH table 4", name, held.volume, held, made)
