from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.values.field import DisplacementField
from respmotion.values.grid import Grid

FORMAT_VERSION = 1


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
        return {
            "format_version": FORMAT_VERSION,
            "origin": self.grid.origin,
            "steps": self.grid.steps,
        } | parts

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FrameMotion":
        if arrays["format_version"] > FORMAT_VERSION:
            raise InputError("the motion was saved by a newer respmotion")
        modes = arrays["modes"]
        grid = Grid(modes.shape[2:], arrays["origin"], arrays["steps"])
        return cls(grid, modes, arrays["weights"], bool(arrays["forward"]))
