"""What changes in a scan besides breathing: where the patient lies, and how bright the slices are."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Postures:
    """The stretches of a scan between which the patient moved. Posture 0 is the one held longest."""

    of_frame: np.ndarray  # (frame,)
    shifts: (
        np.ndarray
    )  # (posture, 3): how far the patient lies from posture 0, in LPS mm, as far as planes show it

    @classmethod
    def one(cls, frames: int) -> "Postures":
        return cls(np.zeros(frames, int), np.zeros((1, 3)))
