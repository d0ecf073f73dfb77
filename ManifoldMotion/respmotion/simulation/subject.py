"""An anatomy that breathes. Its motion is known everywhere: point x shows the tissue that lies at exhale at

    y + sum_k s_k U_k(y),  y = x - shift

A state holds the weights s of `breathing.MODES`, and may go on with all of `DEPARTURES`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from respmotion.simulation.anatomy import Anatomy
from respmotion.simulation.breathing import MODES
from respmotion.values import Grid
from respmotion.values.sampling import LinearSampler

# From steady, linear breathing. All are in mm but the lag, which is a difference of two depths of breathing.
DEPARTURES = ("curve", "lag", "creep", "shift_x", "shift_y", "shift_z")


@dataclass(frozen=True)
class Subject:
    anatomy: Anatomy
    amplitude: float
    prone: bool = False

    @cached_property
    def _layers(self) -> list[LinearSampler]:
        return [
            LinearSampler(layer) for layer in (self.anatomy.wall, self.anatomy.cavity, self.anatomy.organs)
        ]

    def modes(self, points: np.ndarray, departing: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """For wall and organs, (mode, ..., 3): from a point to where its tissue lies at exhale, in mm.

        departing: after the modes of breathing, also those of curve, lag and creep
        """
        body = self.anatomy
        x, y, z = np.moveaxis((points - body.centre) / body.radii, -1, 0)
        zero, front = np.zeros_like(x), ((1 - y) / 2).clip(0, 1.1)
        descent = np.interp(z, [-1.5, -0.1, 0.1, 1], [0.6, 1, 1, 0.03]) * (1.15 - 0.35 * front)
        descent *= 1 - 0.45 * np.exp(-((x / 0.16) ** 2))
        belly = 1 / (1 + np.exp(4 * (z + 0.2)))
        from_heart = points - body.heart
        beat = 0.16 * from_heart * np.exp(-((from_heart / 40) ** 2).sum(-1, keepdims=True))
        scale = self.amplitude / 18

        def fields(*modes: tuple[np.ndarray, ...]) -> np.ndarray:
            return np.moveaxis(np.array(modes), 1, -1)

        still = (zero, zero, zero)
        # The side on the couch stays where it is, so a prone patient's back rises.
        rise = front - 1 if self.prone else front
        wall = scale * fields(
            (zero, 4.5 * rise * belly, zero), (-2.5 * x, 5 * rise * (1 - belly), -2 * front), still, still
        )
        sliding = scale * fields(
            (-1.5 * descent, 2 * descent, 18 * descent), still, (zero, zero, 3 * x * descent), still
        )
        sliding[3] = beat
        if not departing:
            return wall, wall + sliding
        curve = (0.4 * descent, 0.8 * descent, (0.45 + 0.5 * y) * descent)
        # The back of the diaphragm leads. The front, the upper lung and all motion across the body follow late.
        late = (0.8 * front + 0.5 * z.clip(0)).clip(0, 1)
        lag = (-1.5 * scale * descent, 2 * scale * descent, 18 * scale * late * descent)
        sag = np.interp(z, [0.3, 1], [1, 0.1]) * (1 - 0.25 * np.tanh(x + 0.45))
        creep = (0.2 * sag, -0.3 * sag, -0.933 * sag)
        departures = fields(curve, lag, creep)
        return np.concatenate([wall, 0 * departures]), np.concatenate([wall + sliding, departures])

    def in_cavity(self, exhale_points: np.ndarray) -> np.ndarray:
        """From 0 in the wall to 1 among the organs, for points (..., 3)."""
        return self._layers[1](np.moveaxis(self.anatomy.grid.to_indices(exhale_points), -1, 0))

    def trajectory(self, exhale_point: np.ndarray, states: np.ndarray, in_wall: bool = False) -> np.ndarray:
        """Where a point of the organs, or of the wall, lies in each state: (state, 3)."""
        weights, shifts = _split(states)
        points = np.tile(exhale_point, (len(states), 1))
        for _ in range(30):
            wall, organs = self.modes(points, weights.shape[1] > len(MODES))
            points = exhale_point - np.einsum("sm,msc->sc", weights, wall if in_wall else organs)
        return points + shifts

    def camera(self, grid: Grid, thickness: float = 0) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a state to the noise-free voxels on `grid`, averaged over `thickness`."""
        body = self.anatomy
        # Three depths serve up to 8 mm. A thicker slice needs more, or it would show its anatomy three times.
        count = max(3, math.ceil(thickness * 3 / 8)) if thickness else 1
        offsets = (np.arange(count) - (count - 1) / 2) * thickness / count
        to_index = np.linalg.inv(body.grid.steps)
        wall, cavity, organs = self._layers

        @lru_cache(maxsize=1)
        def view(shift: tuple[float, ...], departing: bool) -> tuple[np.ndarray, list[np.ndarray]]:
            points = grid.points() + offsets[:, None, None, None, None] * grid.normal - shift
            rest = np.moveaxis(body.grid.to_indices(points), -1, 0).astype(np.float32)
            return rest, [
                np.ascontiguousarray(np.moveaxis(modes @ to_index, -1, 1), np.float32)
                for modes in self.modes(points, departing)
            ]

        def image(state: np.ndarray) -> np.ndarray:
            weights, shift = _split(state)
            rest, layers = view(tuple(shift), len(weights) > len(MODES))
            at_wall, at_organs = (
                rest + np.tensordot(weights.astype(np.float32), modes, 1) for modes in layers
            )
            inside = cavity(at_wall)
            return (inside * organs(at_organs) + (1 - inside) * wall(at_wall)).mean(0)

        return image

    def noisy(self, clean: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
        """Rician for MR, Gaussian for CT."""
        sigma = np.float32(noise * np.ptp(self.anatomy.organs[::4, ::4, ::4]))
        real = clean + sigma * rng.standard_normal(clean.shape, np.float32)
        if self.anatomy.modality == "CT":
            return real
        return np.hypot(real, sigma * rng.standard_normal(clean.shape, np.float32))


def _split(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the modes, and the shift."""
    if states.shape[-1] == len(MODES):
        return states, np.zeros((*states.shape[:-1], 3))
    return states[..., :-3], states[..., -3:]
