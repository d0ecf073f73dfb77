"""Breathing motion as a few 3D modes, with how well it is known (docs/motion.md)."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from respmotion.values.field import DisplacementField
from respmotion.values.grid import Grid
from respmotion.values.sampling import LinearSampler
from respmotion.values.volume import Volume

FORMAT_VERSION = 1
TOLERATED_BOUND_MM = 3.0  # a usual margin for residual motion in radiotherapy
# A normal error is within 1.96 times its RMS in 95% of cases if it has one direction, and within less if it has more.
BOUND_OVER_RMS = 1.96
_ALLOWED_MM = 0.03


def confidence_of(bound_mm: np.ndarray | float) -> np.ndarray:
    """From 1 to 0, and one half at the tolerated bound."""
    return 1 / (1 + (np.asarray(bound_mm) / TOLERATED_BOUND_MM) ** 2)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Three errors of a motion model, taken as independent. Variances in mm^2 are summed over the directions."""

    weights: np.ndarray  # (frame, mode, mode): the covariance of each frame's weights
    modes: np.ndarray  # (mode, *grid.shape): the variance of each mode's vector, in mm^2
    unmodelled: np.ndarray  # (frame,): the variance of motion that no mode holds, in mm^2

    def parts(self) -> dict[str, "Uncertainty"]:
        """Each of the three alone, by name."""
        own = vars(self)
        return {kept: Uncertainty(*(values * (name == kept) for name, values in own.items())) for kept in own}


@dataclass(frozen=True, eq=False)
class MotionModel:
    """The displacement in frame n is u_n(x) = sum_k w_nk U_k(x), with the modes U linear between their nodes.

    If `forward`, x is a point of the reference, which lies at x + u_n(x) in frame n. Otherwise x is a point of
    frame n, and shows the reference's tissue from x + u_n(x).
    """

    grid: Grid  # the nodes
    modes: np.ndarray  # U: (mode, 3, *grid.shape), LPS mm
    weights: np.ndarray  # w: (frame, mode)
    forward: bool
    reference: Volume | None = None  # what the body looks like where all weights are zero
    uncertainty: Uncertainty | None = None  # None if it was not measured

    def __len__(self) -> int:
        return len(self.weights)

    def field(self, frame: int) -> DisplacementField:
        return self.field_of(self.weights[frame])

    def field_of(self, weights: np.ndarray) -> DisplacementField:
        """For any state (mode,), such as the mean of some frames'."""
        return DisplacementField(np.tensordot(weights.astype(np.float32), self.modes, 1), self.grid)

    def modes_at(self, points: np.ndarray) -> np.ndarray:
        """(mode, ..., 3) at `points` (..., 3)."""
        return np.moveaxis(self._sampled(self.modes, points), 1, -1)

    def _sampled(self, on_nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        layers = on_nodes.reshape(-1, *self.grid.shape)
        indices = self.grid.to_indices(points.reshape(-1, 3)).T.astype(np.float32)
        values = LinearSampler(layers, batched=True)(np.repeat(indices[:, None], len(layers), 1))
        return values.reshape(*on_nodes.shape[:-3], *points.shape[:-1])

    def bounds(self, points: np.ndarray, since: np.ndarray | None = None) -> np.ndarray:
        """The distance in mm within which the true position lies in 95% of frames: (frame, point).

            bound_n^2 / 1.96^2 = tr(U C_n U') + sum_k (w_nk - w_0k)^2 var U_k + unmodelled_n + (the same of state 0)

        points: (point, 3)
        since: the frames in whose mean state 0 the points were placed; by default they belong to the reference
        """
        if self.uncertainty is None:
            return np.full((len(self), len(points)), np.nan)
        known, of_frame = self.uncertainty, self._frame_variances(points)
        moved = self.weights
        if since is not None:
            moved = moved - moved[since].mean(0)
            # The errors of many frames average out only in part, since they share their positions' errors.
            of_frame = of_frame + of_frame[since].mean(0) / np.sqrt(len(since))
        return BOUND_OVER_RMS * np.sqrt(of_frame + moved**2 @ self._sampled(known.modes, points))

    def frame_bounds(self, points: np.ndarray) -> np.ndarray:
        """The part of `bounds` that comes from each frame's own state, as an RMS over `points`: (frame,)."""
        return BOUND_OVER_RMS * np.sqrt(self._frame_variances(points).mean(1))

    def _frame_variances(self, points: np.ndarray) -> np.ndarray:
        assert self.uncertainty
        modes = self.modes_at(points)
        of_state = np.tensordot(self.uncertainty.weights, np.einsum("kpc,lpc->klp", modes, modes), 2)
        return of_state + self.uncertainty.unmodelled[:, None]

    def as_arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"modes": self.modes, "weights": self.weights, "forward": self.forward}
        arrays |= {"origin": self.grid.origin, "steps": self.grid.steps}
        if self.reference is not None:
            grid = self.reference.grid
            arrays |= {"reference": self.reference.voxels}
            arrays |= {"reference_origin": grid.origin, "reference_steps": grid.steps}
        if self.uncertainty is not None:
            arrays |= {f"{name}_variance": values for name, values in vars(self.uncertainty).items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "MotionModel":
        modes, reference, uncertainty = arrays["modes"], None, None
        if "reference" in arrays:
            voxels = arrays["reference"]
            reference = Volume(
                voxels, Grid(voxels.shape, arrays["reference_origin"], arrays["reference_steps"])
            )
        if "weights_variance" in arrays:
            uncertainty = Uncertainty(*(arrays[f"{part.name}_variance"] for part in fields(Uncertainty)))
        grid = Grid(modes.shape[2:], arrays["origin"], arrays["steps"])
        return cls(grid, modes, arrays["weights"], bool(arrays["forward"]), reference, uncertainty)


class Recording:
    """Fields on one grid, kept as weights. One that the modes so far miss by too much adds a mode."""

    def __init__(self) -> None:
        self._weights: list[np.ndarray] = []

    def add(self, field: DisplacementField) -> None:
        vector = field.vectors.ravel()
        if not self._weights:
            self._grid, self._modes = field.grid, np.zeros((1, len(vector)), np.float32)
        weights = self._modes @ vector
        rest = vector - weights @ self._modes
        # The allowance grows with the modes, which bounds their number.
        if (size := np.linalg.norm(rest)) > _ALLOWED_MM * (1 + len(weights) / 20) * np.sqrt(len(vector) / 3):
            self._modes, weights = np.vstack([self._modes, rest / size]), np.append(weights, size)
        self._weights.append(weights)

    def finished(self) -> MotionModel:
        weights = np.array([np.pad(own, (0, len(self._modes) - len(own))) for own in self._weights])
        return MotionModel(self._grid, self._modes.reshape(-1, 3, *self._grid.shape), weights, forward=False)
