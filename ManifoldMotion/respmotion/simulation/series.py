"""A series of whole volumes of a subject: in free breathing, or one breath sorted by phase."""

from dataclasses import dataclass

import numpy as np

from respmotion.io.limits import require_size
from respmotion.parallel import each
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import breathing, one_breath
from respmotion.simulation.slices import make_subject
from respmotion.simulation.subject import Subject
from respmotion.values import Grid, Trace, Volume, VolumeSeries
from respmotion.values.arrays import as_type

_VOLUME_SECONDS = 1.3
_BELT_SECONDS = 0.04


@dataclass(frozen=True)
class SimulatedSeries:
    subject: Subject
    series: VolumeSeries
    states: np.ndarray  # (frame, mode)
    belt: Trace | None

    def truth(self, frame: int) -> Volume:
        grid = self.series[frame].grid
        return Volume(_imaged(self.subject, grid, self.states[frame : frame + 1], 0, 0)[0], grid)


def simulate_series(
    settings: SimulateSettings, subject: Subject | None = None, grid: Grid | None = None
) -> SimulatedSeries:
    subject = subject or make_subject(settings)
    grid = grid or whole_body(
        subject, np.array([settings.gap or settings.pixel, settings.pixel, settings.pixel])
    )
    require_size((settings.frames, *grid.shape), "the simulated series")
    states, times, belt = one_breath(settings.frames), None, None
    if settings.kind == "volumes":
        times = _VOLUME_SECONDS * np.arange(settings.frames)
        clock = np.arange(-2, times[-1] + 2, _BELT_SECONDS)
        both = breathing(np.concatenate([times, clock]), np.random.default_rng([settings.seed, 1])) * [
            1,
            1,
            1,
            0,
        ]
        states, belt = both[: len(times)], Trace(both[len(times) :, :2].mean(1), clock)
    frames = _imaged(subject, grid, states, settings.noise, settings.seed)
    return SimulatedSeries(subject, VolumeSeries.of(frames, grid, times), states, belt)


def spoilt_traces(simulated: SimulatedSeries, seed: int) -> dict[str, Trace | None]:
    """The belt as the paper degrades it. Dropouts last two seconds each, and spare the ends."""
    belt, rng = simulated.belt, np.random.default_rng([seed, 7])
    assert belt and belt.times is not None
    times, values, spans = belt.times, belt.values, (belt.times - belt.times[0]) // 2
    knots = np.arange(times[0], times[-1] + 1, _VOLUME_SECONDS)
    late = np.interp(times, knots, rng.uniform(-0.2, 0.2, len(knots)))

    def dropped(share: float) -> Trace:
        lost = rng.permutation(np.arange(1, spans[-1] - 1))[: round(share * spans[-1])]
        return Trace(values[~np.isin(spans, lost)], times[~np.isin(spans, lost)])

    return {
        "clean": belt,
        "200 ms jitter": Trace(np.interp(times + late, times, values), times),
        "30% noise": Trace(values + 0.3 * values.std() * rng.normal(size=len(values)), times),
        "20% dropouts": dropped(0.2),
        "60% dropouts": dropped(0.6),
        "no trace": None,
    }


def whole_body(subject: Subject, spacing: np.ndarray) -> Grid:
    body = subject.anatomy.grid
    shape = ((abs(body.steps).T @ body.shape)[::-1] / spacing).round()
    return Grid.axial(tuple(shape), spacing, body.centre - ((shape - 1) * spacing)[::-1] / 2)


def _imaged(subject: Subject, grid: Grid, states: np.ndarray, noise: float, seed: int) -> np.ndarray:
    frames = np.empty((len(states), *grid.shape), np.int16)

    def fill(k: int) -> None:
        camera = subject.camera(grid.plane(k))
        clean = np.array([camera(state)[0] for state in states])
        frames[:, k] = as_type(subject.noisy(clean, noise, np.random.default_rng([seed, 2, k])), np.int16)

    each(fill, range(grid.shape[0]), "Simulating")
    return frames
