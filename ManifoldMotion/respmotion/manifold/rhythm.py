"""Breathing as a Gaussian process in time, with the spectrum that the scan itself shows."""

from dataclasses import dataclass

import numpy as np

_FASTEST_BREATH_HZ = 0.7  # above it lies the heartbeat
_SEGMENT_S = 25.0
_LAG_STEPS = 16


@dataclass(frozen=True)
class Rhythm:
    lags: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, values: np.ndarray) -> "Rhythm":
        """By Welch's method, taking the samples as evenly spaced. Those at one time are averaged."""
        moments, which, sharing = np.unique(times, return_inverse=True, return_counts=True)
        values, step = np.bincount(which, values) / sharing, float(np.median(np.diff(moments)))
        length = min(max(round(_SEGMENT_S / step), 32), len(values))
        window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
        segments = np.lib.stride_tricks.sliding_window_view(values, length)[:: max(length // 3, 1)]
        power = (abs(np.fft.rfft(segments * window, 2 * length)) ** 2).mean(0) / (length * window @ window)
        power[[0, -1]] /= 2
        power[np.fft.rfftfreq(2 * length, step) > _FASTEST_BREATH_HZ] = 0
        count = 2 * length * _LAG_STEPS
        covariances = np.fft.fft(power, count).real[: count // 2]
        return cls(np.arange(count // 2) * step / _LAG_STEPS, covariances)

    def __call__(self, lags: np.ndarray) -> np.ndarray:
        """Cubic between the table's entries, since kinks would pass for noise."""
        place = (abs(lags) / self.lags[1]).clip(None, len(self.lags) - 3)
        below = place.astype(int)
        share, (a, b, c, d) = place - below, (self.covariances[abs(below + n)] for n in (-1, 0, 1, 2))
        return (
            b
            + share * (c - b)
            + share * (share - 1) * ((a - 2 * b + c) * (2 - share) + (b - 2 * c + d) * (1 + share)) / 6
        )

    def predictors(
        self, times: np.ndarray, noise: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sample, the others at these offsets, their weights in predicting it, and the variance left."""
        wanted = np.arange(len(times))[:, None] + offsets
        others = wanted.clip(0, len(times) - 1)
        lags = times[others] - times[:, None]
        among = self(lags[:, :, None] - lags[:, None])
        among[:, (each := np.arange(len(offsets))), each] += np.where(others == wanted, noise[others], 1e9)
        towards = self(lags)
        weights = np.linalg.solve(among, towards[..., None])[..., 0]
        return others, weights, (self.covariances[0] - (weights * towards).sum(1)).clip(1e-6)
