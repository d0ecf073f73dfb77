"""The breathing state a moment from now, from the last few minutes of it."""

from dataclasses import dataclass

import numpy as np

from respmotion.manifold.rhythm import Rhythm

_KEPT = 400
_CONSULTED = 12
_NOISE = 0.01
_LOST = 1e6
_JUDGED = 30  # forecasts, over which their errors are averaged


@dataclass
class History:
    times: np.ndarray
    states: np.ndarray  # (slice, dimension)
    sound: np.ndarray
    surprise: float = 1.0  # the squared error of recent forecasts of depth, over the variance that they gave

    def judge(self, error: np.ndarray, variance: np.ndarray) -> None:
        """A forecast against the slice that followed: the spectrum is slow to notice a new pattern."""
        self.surprise += float(error[0] ** 2 / variance[0] - self.surprise) / _JUDGED

    def add(self, time: float, state: np.ndarray, sound: bool) -> None:
        pairs = zip((self.times, self.states, self.sound), (time, state, sound))
        self.times, self.states, self.sound = (
            np.concatenate([old[1 - _KEPT :], [new]]) for old, new in pairs
        )

    def forecast(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each dimension."""
        mean, recent = self.states.mean(0), self.times[-_CONSULTED:]
        found = []
        for values in (self.states - mean).T:
            rhythm = Rhythm.of(self.times, values)
            variance = rhythm.covariances[0] + 1e-9
            noise = np.diag(np.where(self.sound[-_CONSULTED:], _NOISE, _LOST) * variance)
            towards = rhythm(time - recent)
            weights = np.linalg.solve(rhythm(recent[:, None] - recent) + noise, towards)
            found.append(
                (weights @ values[-_CONSULTED:], max(variance - weights @ towards, _NOISE * variance))
            )
        expected, doubt = np.array(found).T
        return mean + expected, doubt
