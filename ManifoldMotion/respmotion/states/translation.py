"""The rigid shift between two pictures of the same stacks, judged by what breathing leaves still."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.states.stillness import Stillness
from respmotion.values import Grid, separable

_REACH_MM = 30.0
_BLURS_MM = (12.0, 5.0, 4.0)  # the first reaches about as far; the last hides errors of interpolation
_STEPS = 8
_SETTLED_MM = 0.02
_ROBUST = 4.0  # times the mean squared residual, where a pixel counts half
_DAMPING = 1e-4


@dataclass(frozen=True)
class Picture:
    """Mean images of parallel planes."""

    grid: Grid  # of any of the planes
    depths: np.ndarray  # (plane,): rising, in mm along the normal
    images: np.ndarray  # (plane, row, column)
    variance: np.ndarray  # (plane, row, column): from breathing and noise
    breathing: np.ndarray  # (plane, pattern, row, column): the ways in which it changes each image

    @classmethod
    def of(cls, views: Sequence[Stillness]) -> "Picture | None":
        """None if they hold no slices."""
        if not (views := [view for view in views if len(view.images)]):
            return None
        grid = views[0].grid
        return cls(
            grid,
            np.array([view.grid.origin @ grid.normal for view in views]),
            np.array([view.images.mean(0) for view in views]),
            np.array([view.deviation**2 for view in views]),
            np.array([view.patterns.reshape(-1, *grid.shape[1:]) * view.deviation for view in views]),
        )


def translation(pairs: Sequence[tuple[Picture, Picture]], through: Sequence[bool]) -> np.ndarray:
    """The shift d in LPS mm of each pair's second picture B from its first A, by Gauss-Newton steps on

        E(d) = sum_x rho((B(x) - A(x - d) - breathing)^2 / (variance_A(x - d) + variance_B(x)))

    with rho(r) = log(1 + r / c), and whichever mixture of A's patterns of breathing suits each plane.

    through: for each pair, whether its planes show a shift along their normal
    """
    shift = _descended(pairs, through, np.zeros(3), _BLURS_MM[0])
    # Blur within the planes does not widen the reach across them.
    for (first, _), deep in zip(pairs, through):
        if deep and len(first.depths) > 1:
            reach = min(_REACH_MM, np.ptp(first.depths) / 2)
            offsets = np.arange(-reach, reach, np.diff(first.depths).min() / 2) - shift @ first.grid.normal
            tried = [shift, *(shift + np.outer(offsets, first.grid.normal))]
            shift = min(tried, key=lambda shift: misfit(pairs, through, shift))
    for blur in _BLURS_MM[1:]:
        shift = _descended(pairs, through, shift, blur)
    return shift


def misfit(pairs: Sequence[tuple[Picture, Picture]], through: Sequence[bool], shift: np.ndarray) -> float:
    """The mean squared residual of `translation` at that shift, where the pictures overlap."""
    residuals = _linearised(pairs, through, shift, 0)[1]
    return float(residuals @ residuals / max(np.count_nonzero(residuals), 1))


def residual_image(first: Picture, second: Picture, shift: np.ndarray) -> np.ndarray:
    """Of `translation` at that shift, for two single planes: (row, column), in deviations."""
    return _linearised([(first, second)], [False], shift, _BLURS_MM[-1])[1].reshape(second.images.shape[1:])


def _descended(
    pairs: Sequence[tuple[Picture, Picture]], through: Sequence[bool], shift: np.ndarray, blur: float
) -> np.ndarray:
    for _ in range(_STEPS):
        slopes, residuals = _linearised(pairs, through, shift, blur)
        weighted = slopes / (1 + residuals**2 / (_ROBUST * np.mean(residuals**2) + 1e-20))
        normal = (weighted @ slopes.T).astype(float)
        normal += (_DAMPING * np.trace(normal) + 1e-20) * np.eye(3)
        step = -np.linalg.solve(normal, weighted @ residuals)
        shift = shift + step
        if np.linalg.norm(step) < _SETTLED_MM * (1 + blur):
            break
    return shift


def _linearised(
    pairs: Sequence[tuple[Picture, Picture]], through: Sequence[bool], shift: np.ndarray, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (3, pixel) and residuals (pixel,), in deviations. What has left the picture counts for nothing."""
    slopes, residuals = [], []
    for (first, second), deep in zip(pairs, through):
        grid = first.grid
        depths = second.depths - deep * (shift @ grid.normal)
        places = [np.interp(depths, first.depths, np.arange(len(first.depths)))]
        margin = np.ptp(first.depths) / len(first.depths) / 2
        inside = [(abs(depths - depths.clip(*first.depths[[0, -1]])) <= margin) | (not deep)]
        for axis in (1, 2):
            places.append(np.arange(grid.shape[axis]) - shift @ grid.directions[axis] / grid.spacing[axis])
            inside.append(abs(places[-1] - places[-1].clip(0, grid.shape[axis] - 1)) < 0.25)
        moving = [separable.linear_weights(*axis) for axis in zip(places, first.images.shape)]
        soften = separable.between(grid, grid, blur)[1:]
        variance = separable.apply(soften, separable.apply(moving, first.variance) + second.variance)
        weights = np.einsum("k,j,i->kji", *inside) / np.sqrt(variance)
        sharply = [_cubic_weights(*axis) for axis in zip(places, first.images.shape)]
        moved = separable.apply(sharply, first.images)
        gradient = [np.gradient(moved + second.images, grid.spacing[axis], axis=axis) / 2 for axis in (1, 2)]
        directions = [*grid.directions[1:]]
        if deep and len(first.depths) > 1:
            gradient.append(separable.apply(moving, np.gradient(first.images, first.depths, axis=0)))
            directions.append(grid.normal)
        breathing = separable.apply(moving[1:], first.breathing[places[0].round().astype(int)])
        columns = np.concatenate([np.stack([second.images - moved, *gradient], axis=1), breathing], axis=1)
        columns = (separable.apply(soften, columns) * weights[:, None]).reshape(*columns.shape[:2], -1)
        ours, breathing = np.split(columns, [1 + len(gradient)], axis=1)
        inverse = np.linalg.pinv(breathing @ breathing.swapaxes(1, 2), 1e-5, hermitian=True)
        ours = np.hstack(list(ours - ours @ breathing.swapaxes(1, 2) @ inverse @ breathing))
        residuals.append(ours[0])
        slopes.append(np.array(directions, np.float32).T @ ours[1:])
    return np.hstack(slopes), np.concatenate(residuals)


def _cubic_weights(places: np.ndarray, count: int) -> np.ndarray:
    """Catmull and Rom's, (place, count). The blur of linear weights would pass for a shift across the planes."""
    taps = np.arange(-1, count + 2)
    away = abs(places.clip(0, count - 1)[:, None] - taps)
    weights = np.where(away < 1, (1.5 * away - 2.5) * away**2 + 1, (1 - away) * (2 - away).clip(0) ** 2 / 2)
    return (weights @ np.eye(count)[taps.clip(0, count - 1)]).astype(np.float32)
