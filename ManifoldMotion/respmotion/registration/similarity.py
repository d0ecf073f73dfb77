"""Local correlation, which is blind to coil shading and to the density that lung loses as it fills."""

from collections.abc import Sequence

import numpy as np

from respmotion.values import separable

_HALF_WEIGHT_AT = 0.4  # a window that matches badly, as across a sliding edge, pulls less


class LocalCorrelation:
    """One minus the correlation with `fixed` in each window.

    `floor` is added to variances and covariance alike: featureless windows then count for little,
    and equal images still cost nothing.
    """

    def __init__(self, fixed: np.ndarray, windows: Sequence[np.ndarray], floor: float) -> None:
        self.fixed, self.windows, self.floor = fixed, windows, np.float32(floor)
        self.mean, squares = separable.apply(windows, np.stack([fixed, fixed * fixed]))
        self.deviation = np.sqrt((squares - self.mean**2).clip(0) + self.floor)

    def _moments(self, moving: np.ndarray) -> tuple[np.ndarray, ...]:
        mean, squares, products = (
            separable.apply(self.windows, x) for x in (moving, moving * moving, moving * self.fixed)
        )
        variance = (squares - mean**2).clip(0) + self.floor
        norm = 1 / (self.deviation * np.sqrt(variance))
        return mean, variance, norm, (products - mean * self.mean + self.floor) * norm

    def costs(self, moving: np.ndarray) -> np.ndarray:
        return 1 - self._moments(moving)[3]

    def with_gradient(self, moving: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum of the robust costs for each image, and its derivative by each voxel of `moving`."""
        mean, variance, norm, correlation = self._moments(moving)
        leniency = 1 + (1 - correlation) / _HALF_WEIGHT_AT
        total = (weights * np.log(leniency)).reshape(len(moving), -1).sum(1, dtype=float)
        weights = weights / (_HALF_WEIGHT_AT * leniency)
        of_fixed, of_moving = -weights * norm, weights * correlation / variance
        spread = separable.adjoint(
            self.windows, np.stack([-of_fixed * self.mean - of_moving * mean, of_fixed, of_moving])
        )
        spread[1] *= self.fixed
        spread[2] *= moving
        return total, spread.sum(0)
