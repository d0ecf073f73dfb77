import numpy as np

from respmotion.reconstruction.result import Reconstruction


def typical_frames(result: Reconstruction, count: int) -> list[int]:
    """A frame for each of `count` even steps of breathing depth, from exhale to inhale."""
    return [int(abs(result.signal - depth).argmin()) for depth in np.linspace(0, 1, count)]
