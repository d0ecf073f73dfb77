"""Breathing as a Gaussian process in time, with the spectrum that the scan itself shows."""

from dataclasses import dataclass

import numpy as np

_BREATHS_HZ = (0.08, 0.95)  # from a very slow adult's to an infant's
_ADULT_HZ = 0.7  # above it lies an adult's heartbeat
_HARMONICS = 2.4  # of a faster breath are kept: the second one, and its spread
_SEGMENT_S = 25.0
_LAG_STEPS = 16


@dataclass(frozen=True)
class Rhythm:
    lags: np.ndarray
    covariances: np.ndarray
    breath_hz: float  # the rate of breathing

    @classmethod
    def of(cls, times: np.ndarray, values: np.ndarray, breath_hz: float | None = None) -> "Rhythm":
        """By Welch's method, taking the samples as evenly spaced. Those at one time are averaged.

        What is too fast to be breathing is cut off. `breath_hz` sets that limit; by default it is the spectrum's
        peak, which is right for the depth of breathing, but not for a lesser dimension that the heart may rule.
        """
        moments, which, sharing = np.unique(times, return_inverse=True, return_counts=True)
        values, step = np.bincount(which, values) / sharing, float(np.median(np.diff(moments)))
        length = min(max(round(_SEGMENT_S / step), 32), len(values))
        window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
        segments = np.lib.stride_tricks.sliding_window_view(values, length)[:: max(length // 3, 1)]
        power = (abs(np.fft.rfft(segments * window, 2 * length)) ** 2).mean(0) / (length * window @ window)
        power[[0, -1]] /= 2
        rates = np.fft.rfftfreq(2 * length, step)
        breath_hz = _peak(rates, power) if breath_hz is None else breath_hz
        power[rates > max(_ADULT_HZ, _HARMONICS * breath_hz)] = 0
        count = 2 * length * _LAG_STEPS
        covariances = np.fft.fft(power, count).real[: count // 2]
        return cls(np.arange(count // 2) * step / _LAG_STEPS, covariances, breath_hz)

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


def _peak(rates: np.ndarray, power: np.ndarray) -> float:
    """The centre of the power around its highest point among the rates of breathing; zero if there is none."""
    top = rates[(power * ((rates >= _BREATHS_HZ[0]) & (rates <= _BREATHS_HZ[1]))).argmax()]
    near = (abs(rates - top) <= max(0.2 * top, 3.5 * rates[1])) & (rates >= _BREATHS_HZ[0])
    return float(rates[near] @ power[near] / (power[near].sum() or 1))
