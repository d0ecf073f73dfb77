"""An anatomy that breathes. Its motion is linear in the state, and known everywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from respmotion.simulation.anatomy import Anatomy
from respmotion.values import Grid
from respmotion.values.sampling import LinearSampler


@dataclass(frozen=True)
class Subject:
    anatomy: Anatomy
    amplitude: float

    @cached_property
    def _layers(self) -> list[LinearSampler]:
        return [
            LinearSampler(layer) for layer in (self.anatomy.wall, self.anatomy.cavity, self.anatomy.organs)
        ]

    def modes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For wall and organs, (mode, ..., 3): from a point to where its tissue lies at exhale."""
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
            return scale * np.moveaxis(np.array(modes), 1, -1)

        still = (zero, zero, zero)
        wall = fields(
            (zero, 4.5 * front * belly, zero), (-2.5 * x, 5 * front * (1 - belly), -2 * front), still, still
        )
        sliding = fields(
            (-1.5 * descent, 2 * descent, 18 * descent), still, (zero, zero, 3 * x * descent), still
        )
        sliding[3] = beat
        return wall, wall + sliding

    def trajectory(self, exhale_point: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Where a point of the organs lies in each state: (state, 3)."""
        points = np.tile(exhale_point, (len(states), 1))
        for _ in range(30):
            points = exhale_point - np.einsum("sm,msc->sc", states, self.modes(points)[1])
        return points

    def camera(self, grid: Grid, thickness: float = 0) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a state to the noise-free voxels on `grid`, averaged over `thickness`."""
        body = self.anatomy
        offsets = np.array([-1, 0, 1] if thickness else [0]) * thickness / 3
        points = grid.points() + offsets[:, None, None, None, None] * grid.normal
        to_index = np.linalg.inv(body.grid.steps)
        rest = np.moveaxis(body.grid.to_indices(points), -1, 0).astype(np.float32)
        layers = [
            np.ascontiguousarray(np.moveaxis(m @ to_index, -1, 1), np.float32) for m in self.modes(points)
        ]

        wall, cavity, organs = self._layers

        def image(state: np.ndarray) -> np.ndarray:
            at_wall, at_organs = (rest + np.tensordot(state.astype(np.float32), modes, 1) for modes in layers)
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
