"""What happens to a patient in the course of a slice scan: breaths, coughs, creep, a shift, and brightness."""

from dataclasses import dataclass

import numpy as np

from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import breathing
from respmotion.values import Timing

_DEEP = (1.7, 2.2, 1.7, 1)
_CREEP_RATE = 1.5  # organs relax fastest just after the patient lies down
_SETTLING_IMAGES = 2.0  # the time constant of the approach to a steady state, in images of one position
_COUGH_SECONDS = 1.6
# A cough, at even steps: a gasp, then two thrusts that drive the diaphragm above its place at exhale.
_COUGH_DEPTHS = (0.6, 1.4, 1.5, -0.4, 0.3, -0.55, 0.0)
_COUGH_JOLT_MM = np.array([1.0, -4.0, 2.0])  # of the whole trunk, at the height of a cough


@dataclass(frozen=True, eq=False)
class Course:
    timing: Timing
    states: np.ndarray  # (frame, mode) for `breathing.MODES`
    departures: np.ndarray  # (frame, departure) for `subject.DEPARTURES`
    coughing: np.ndarray  # (frame,) of bool
    gains: np.ndarray  # (frame,): the factor on each image's brightness

    @property
    def full_states(self) -> np.ndarray:
        """The states, followed by the departures if there are any."""
        return np.hstack([self.states, self.departures]) if self.departures.any() else self.states


def course_of(visits: np.ndarray, settings: SimulateSettings, rng: np.random.Generator) -> Course:
    """visits: the position of each frame"""
    count, positions = len(visits), visits.max() + 1
    timing, states, earlier_depth = _breaths(visits, settings, rng)
    if settings.deep_from is not None:
        states[settings.deep_from * positions :] *= _DEEP
        earlier_depth[settings.deep_from * positions :] *= _DEEP[0]
    elapsed = np.arange(count) / max(count - 1, 1)
    shifts = np.outer(elapsed >= settings.shift_at, settings.shift_mm)
    coughing = np.zeros(count, bool)
    if timing.times is not None:
        for start in _cough_starts(timing.times[-1], settings):
            share, depth = _cough(timing.times - start)
            states[:, :2] += share[:, None] * (depth[:, None] - states[:, :2])
            shifts += np.outer(share, _COUGH_JOLT_MM)
            coughing |= share > 0
            share, depth = _cough(timing.times - settings.lag - start)
            earlier_depth += share * (depth - earlier_depth)
    departures = np.column_stack(
        [
            settings.curve * _bow(states[:, 0]),
            earlier_depth - states[:, 0],
            settings.creep * np.expm1(-_CREEP_RATE * elapsed) / np.expm1(-_CREEP_RATE),
            shifts,
        ]
    )
    seen_before = np.empty(count)
    for position in range(positions):
        seen_before[visits == position] = np.arange((visits == position).sum())
    gains = (1 + settings.settling * np.exp(-seen_before / _SETTLING_IMAGES)) * (
        1 - settings.fading * elapsed
    )
    return Course(timing, states, departures, coughing, gains)


def _breaths(
    visits: np.ndarray, settings: SimulateSettings, rng: np.random.Generator
) -> tuple[Timing, np.ndarray, np.ndarray]:
    """The timing, the states, and the diaphragm's state `settings.lag` seconds before each frame."""
    count = len(visits)
    if settings.scheme == "continuous":
        beats = breathing.HEARTBEAT * np.exp(rng.normal(0, 0.05, count))
        times = np.cumsum(beats) - beats[0] if settings.gated else settings.slice_time * np.arange(count)
        moments = np.concatenate([times, times - settings.lag])
        both = breathing.breathing(moments, rng, settings.period, settings.irregularity)
        states = both[:count] * [1, 1, 1, not settings.gated]
        return Timing("per-slice", "simulation", times), states, both[count:, 0]
    draw = breathing.shared_states if settings.scheme == "type1" else breathing.drawn_states
    states = np.empty((count, len(breathing.MODES)))
    states[np.argsort(visits, kind="stable")] = np.vstack(draw((visits.max() + 1, settings.samples), rng))  # type: ignore[call-overload]
    return Timing("none", "simulation"), states, states[:, 0].copy()


def _bow(depth: np.ndarray) -> np.ndarray:
    """Motion that comes early in a breath and then saturates, less its chord: 0 at depths 0 and 1, at most 1."""
    return (np.tanh(2 * depth) / np.tanh(2) - depth) / 0.293


def _cough_starts(duration: float, settings: SimulateSettings) -> np.ndarray:
    """One in each of as many equal parts of the scan, in seconds."""
    within = np.random.default_rng([settings.seed, 8]).uniform(0.2, 0.8, settings.coughs)
    return duration * (np.arange(settings.coughs) + within) / max(settings.coughs, 1)


def _cough(since: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far a cough has taken over from breathing, from 0 to 1, and its depth, `since` seconds after it began."""
    progress = since / _COUGH_SECONDS
    share = np.interp(progress, [0, 0.2, 0.8, 1], [0, 1, 1, 0])
    return share, np.interp(progress, np.linspace(0, 1, len(_COUGH_DEPTHS)), _COUGH_DEPTHS)
