"""Breathing states: a row of weights for the modes of `subject.py`, 0 at exhale and 1 at a usual inhale."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

MODES = ("diaphragm", "chest", "side", "heart")
HEARTBEAT = 0.9
_STEP = 0.05
_ADULT_PERIODS = (3.4, 4.8)  # seconds: 12 to 18 breaths a minute


def breathing(
    times: np.ndarray, rng: np.random.Generator, period: float | None = None, irregularity: float = 1.0
) -> np.ndarray:
    """Irregular breaths, with a chest that lags the diaphragm, a drifting baseline and sighs: (time, mode).

    period: of a usual breath in seconds; by default an adult's is drawn
    irregularity: scales how the breaths' lengths vary; at 0 they keep time exactly, and only their depths vary
    """
    clock = np.arange(-10, times.max() + 10, _STEP)
    pace = 1 if period is None else period / np.mean(_ADULT_PERIODS)
    count = int(np.ptp(clock) / (1.5 * pace)) + 2
    sigh = rng.random(count) < 0.025
    drawn = rng.uniform(*_ADULT_PERIODS)
    periods = (period or drawn) * np.exp(irregularity * rng.normal(0, 0.14, count))
    periods *= np.where(sigh, 1.6**irregularity, 1)
    depths = np.exp(rng.normal(0, 0.16, count)) * np.where(sigh, 1.7, 1)
    cycle = np.interp(clock, clock[0] + np.cumsum([0, *periods]), np.arange(count + 1))
    breath = cycle.astype(int)
    # Skewed and raised to a power: inhaling is the quicker half, and exhale is a rest.
    wave = depths[breath] * np.sin(np.pi * (cycle % 1) ** 0.85) ** 3

    def wander(seconds: float) -> np.ndarray:
        knots = np.arange(clock[0], clock[-1] + seconds, seconds)
        return gaussian_filter1d(np.interp(clock, knots, rng.normal(size=len(knots))), 2 / _STEP)

    diaphragm = wave + 0.05 * wander(70)
    chest = np.interp(clock - pace * rng.uniform(0.2, 0.45), clock, wave) * np.exp(0.2 * wander(15))
    side = wave * 0.6 * wander(25)
    heart = np.sin(2 * np.pi * np.cumsum(_STEP / HEARTBEAT * np.exp(0.06 * wander(5))))
    return np.column_stack([np.interp(times, clock, mode) for mode in (diaphragm, chest, side, heart)])


def one_breath(count: int) -> np.ndarray:
    """Even phases from inhale, as a 4D CT counts them, with the chest a little behind: (phase, mode)."""
    phases = np.arange(count)[:, None] / count - [0, 0.08]
    return np.hstack([abs(np.cos(np.pi * phases)) ** 3, np.zeros((count, 2))])


def shared_states(counts: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """TYPE 1 (thesis B.1): every position sees the same volumes, here in its own order: (position, sample, mode)."""
    positions, samples = counts
    states = breathing(HEARTBEAT * np.arange(samples), rng) * [1, 1, 1, 0]
    return np.array([rng.permutation(states) for _ in range(positions)])


def drawn_states(counts: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """TYPE 2 (thesis B.3): twice as many volumes as samples, drawn from the density of two navigators."""
    positions, samples = counts
    recorded = breathing(HEARTBEAT * np.arange(50), rng) * [1, 1, 0, 0]
    # Drawing from a Gaussian kernel density is a recorded point plus noise, at Scott's bandwidth.
    spread = np.cov(recorded.T) * len(recorded) ** (-1 / 3)
    volumes = rng.choice(recorded, 2 * samples) + rng.multivariate_normal(np.zeros(4), spread, 2 * samples)
    return np.array([rng.choice(volumes, samples, replace=False) for _ in range(positions)])
