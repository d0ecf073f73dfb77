"""The weighted mean of the aligned frames, one frame at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.parallel import stream
from respmotion.registration.pyramid import voxel_size
from respmotion.registration.warping import resampled
from respmotion.values import Volume, separable

_TOLERATED = 3.0  # times the usual squared difference
_FALL_OFF = 4.0


@dataclass(frozen=True)
class Fused:
    volume: Volume
    uncertainty: Volume  # standard error of each voxel


class LocalTrust:
    """How far each part of an aligned frame can be believed.

    Frames are held against the reference and not against their mean: if most of them miss a lesion, so does that.
    """

    def __init__(self, reference: Volume, organs: Volume) -> None:
        grid, size = reference.grid, voxel_size(reference.grid)
        coarse = grid.coarsened(2 * size)
        self._shrink, self._grow = separable.between(grid, coarse, size), separable.between(coarse, grid)
        self._pool = separable.between(coarse, coarse, 1.5 * size)
        inside = resampled(organs, coarse).voxels > 0.5
        self._organs = inside if inside.any() else ~inside
        self._least = (1e-3 * float(np.ptp(reference.voxels))) ** 2 + 1e-30

    def __call__(self, difference: np.ndarray) -> np.ndarray:
        squared = separable.apply(self._pool, separable.apply(self._shrink, difference) ** 2)
        excess = (squared / np.float32(max(np.median(squared[self._organs]), self._least)) - _TOLERATED).clip(
            0
        )
        return separable.apply(self._grow, 1 / (1 + (excess / _FALL_OFF) ** 2))


def fuse(
    reference: Volume,
    own_weight: float,
    aligned: Callable[[int], tuple[np.ndarray, np.ndarray]],
    weights: Sequence[tuple[int, float]],
    organs: Volume,
    stage: str = "Fusing",
) -> Fused:
    """`aligned(frame)` gives the voxels on the reference's grid, and where the frame saw them."""
    trust, grid = LocalTrust(reference, organs), reference.grid

    def share(entry: tuple[int, float]) -> tuple[np.ndarray, np.ndarray]:
        difference, seen = aligned(entry[0])
        difference -= reference.voxels
        difference *= seen
        weight = trust(difference)
        weight *= seen
        weight *= np.float32(entry[1])
        return difference, weight

    total, squares = (np.full(grid.shape, own_weight**power, np.float32) for power in (1, 2))
    first, second = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    for difference, weight in stream(share, weights, stage):
        total += weight
        squares += weight**2
        weight *= difference
        first += weight
        weight *= difference
        second += weight
    first /= total
    variance = (second / total - first**2).clip(0)
    squares /= total**2  # one over the effective number of frames
    # Where few frames count, their spread says little, and the noise seen elsewhere stands in.
    noise = np.median((variance / (1 - squares).clip(0.05))[::2, ::2, ::2])
    variance += squares * noise
    first += reference.voxels
    low, high = reference.voxels.min(), reference.voxels.max()
    return Fused(Volume(first.clip(low, high), grid), Volume(np.sqrt(variance * squares), grid))
