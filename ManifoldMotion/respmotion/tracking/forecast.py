"""The breathing state a moment from now, from the last few minutes of it."""

from dataclasses import dataclass

import numpy as np

from respmotion.manifold.rhythm import Rhythm

_KEPT = 400
_CONSULTED = 12
_NOISE = 0.01
_LOST = 1e6


@dataclass
class History:
    times: np.ndarray
    states: np.ndarray  # (slice, dimension)
    sound: np.ndarray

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
