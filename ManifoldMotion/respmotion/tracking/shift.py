"""Where the patient lies: a Kalman filter on a rigid shift that creeps, and now and then jumps."""

from dataclasses import dataclass, field

import numpy as np

from respmotion.tracking.reading import Reading

_CREEP_MM = 0.03  # the deviation of the random walk, for each slice
# What the breathing model gets wrong passes for a shift: this much at exhale, and more for each unit of depth.
_MISREAD_MM, _MISREAD_MM_A_DEPTH = 0.3, 0.1
_JUMP = 16.3  # chi-squared with three degrees of freedom, at p = 0.001
_LAG_SLICES = 8
_CATCHING_UP = 0.2  # of the lag, added to the random walk


@dataclass
class Shift:
    mm: np.ndarray = field(default_factory=lambda: np.zeros(3))  # LPS
    covariance: np.ndarray = field(default_factory=lambda: 0.1**2 * np.eye(3))
    # The mean of the last innovations, in mm. It shows a fast creep, or a jump too small for one slice to prove.
    lag: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def variance(self) -> float:
        """In mm^2, summed over the directions."""
        return float(np.trace(self.covariance) + self.lag @ self.lag)

    def explains(self, reading: Reading) -> bool:
        """Whether the slice shows the patient where the filter has them, but for creep."""
        innovation = reading.shift + reading.further - self.mm
        return bool(innovation @ np.linalg.solve(self.covariance + _noise(reading), innovation) < _JUMP)

    def creep(self, reading: Reading) -> None:
        innovation = reading.shift + reading.further - self.mm
        walk = _CREEP_MM**2 * np.eye(3) + _CATCHING_UP**2 * np.outer(self.lag, self.lag)
        predicted = self.covariance + walk
        gain = predicted @ np.linalg.inv(predicted + _noise(reading))
        self.mm = self.mm + gain @ innovation
        self.covariance = predicted - gain @ predicted
        # A direction counts as far as this slice shows it.
        shown = np.linalg.solve(np.eye(3) + reading.further_covariance, innovation - gain @ innovation)
        self.lag = self.lag + (shown - self.lag) / _LAG_SLICES

    def jump(self, reading: Reading) -> None:
        """One slice may be a cough or an artefact, so the whole jump stays in doubt until the next bears it out."""
        step = reading.shift - self.mm
        self.mm = reading.shift
        self.covariance = _noise(reading) + np.outer(step, step)
        self.lag = np.zeros(3)


def _noise(reading: Reading) -> np.ndarray:
    misread = _MISREAD_MM + _MISREAD_MM_A_DEPTH * abs(reading.state[0])
    return reading.further_covariance + misread**2 * np.eye(3)
