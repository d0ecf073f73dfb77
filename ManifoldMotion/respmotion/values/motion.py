from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from respmotion.values.field import DisplacementField
from respmotion.values.grid import Grid

FORMAT_VERSION = 1
_ALLOWED_MM = 0.03


@dataclass(frozen=True, eq=False)
class FrameMotion:
    """A displacement field for every frame, as a weighted sum of a few modes."""

    grid: Grid
    modes: np.ndarray  # (mode, 3, *grid.shape)
    weights: np.ndarray  # (frame, mode)
    forward: bool  # from the reference to the frame; otherwise back from it

    def field(self, frame: int) -> DisplacementField:
        return DisplacementField(
            np.tensordot(self.weights[frame].astype(np.float32), self.modes, 1), self.grid
        )

    def as_arrays(self) -> dict:
        parts = {"modes": self.modes, "weights": self.weights, "forward": self.forward}
        return parts | {"origin": self.grid.origin, "steps": self.grid.steps}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FrameMotion":
        modes = arrays["modes"]
        grid = Grid(modes.shape[2:], arrays["origin"], arrays["steps"])
        return cls(grid, modes, arrays["weights"], bool(arrays["forward"]))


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

    def finished(self) -> FrameMotion:
        weights = np.array([np.pad(own, (0, len(self._modes) - len(own))) for own in self._weights])
        return FrameMotion(self._grid, self._modes.reshape(-1, 3, *self._grid.shape), weights, forward=False)
