"""Keeps a fusion from being worse than its reference frame.

Moving a frame needs interpolation, which errs at edges that are sharp for the size of the voxels. Where that
error is larger than the noise that averaging removes, the reference frame, which was never moved, is the better.
"""

import numpy as np
from scipy import ndimage

from respmotion.motion.series.fusion import Fused
from respmotion.values import Volume, separable

# Gaussian windows, in voxels: for the noise, for the error of edges, and for errors that no edge explains.
_NOISE_WINDOW, _EDGE_WINDOW, _SPOT_WINDOW = 8.0, 2.0, 0.8
# What noise alone may reach in the last two, in variances: MR noise is stronger in a vessel than in lung.
_EDGE_MARGIN, _SPOT_MARGIN = 1.8, 4.0
_EXCESS_WEIGHT = 1.5  # makes up for those wide margins
_MEAN_LOG_CHI_SQUARED = -1.27  # E[log z^2] for a standard normal z


def shrunk_to_reference(fused: Fused, reference: Volume) -> Fused:
    """Wiener's blend of the two, voxel by voxel:

        volume = reference + s (fused - reference),   s = V / (V + B)

    V is the variance of the reference's noise, and B the squared error that moving the frames has added.
    Both come from the difference d = fused - reference, for which E[d^2] = V + B.
    """
    grid = reference.grid
    coarse = grid.coarsened(2 * grid.spacing)
    grow = separable.between(coarse, grid)

    def pooled(values: np.ndarray, window: float) -> np.ndarray:
        return separable.apply(separable.between(grid, coarse, window * grid.spacing), values)

    difference = fused.volume.voxels - reference.voxels
    tiny = np.float32((1e-6 * float(np.ptp(fused.volume.voxels))) ** 2 + 1e-30)
    squared, edges = difference**2 + tiny, _edge_strength(fused.volume) + tiny
    # V is read where the picture is flat, and from a mean of logarithms, which the edges' large errors hardly move.
    measured = _not_padding(reference)
    flat = measured * (1 + edges / np.median(edges[measured][::7])) ** -2 + np.float32(1e-20)
    mean_log = pooled(flat * np.log(squared), _NOISE_WINDOW) / pooled(flat, _NOISE_WINDOW)
    noise = np.exp(mean_log - np.float32(_MEAN_LOG_CHI_SQUARED))
    per_edge = (pooled(squared, _EDGE_WINDOW) - _EDGE_MARGIN * noise).clip(0) / pooled(edges, _EDGE_WINDOW)
    noise = separable.apply(grow, noise)
    spots = ndimage.gaussian_filter(squared, _SPOT_WINDOW, mode="nearest") - _SPOT_MARGIN * noise
    added = _EXCESS_WEIGHT * np.maximum(edges * separable.apply(grow, per_edge), spots)
    share = noise / (noise + added)
    variance = (share * fused.uncertainty.voxels) ** 2 + (1 - share) * noise
    return Fused(Volume(reference.voxels + share * difference, grid), Volume(np.sqrt(variance), grid))


def _not_padding(reference: Volume) -> np.ndarray:
    """Scanners fill what they do not image, and often all air, with one value, which says nothing of the noise."""
    voxels = reference.voxels
    constant = voxels[_edge_strength(reference) == 0][::7]
    if not len(constant):
        return np.ones(voxels.shape, bool)
    values, counts = np.unique(constant, return_counts=True)
    return voxels != values[counts.argmax()]


def _edge_strength(volume: Volume) -> np.ndarray:
    """The sum of the squared steps from each voxel to its neighbours."""
    total = np.zeros(volume.grid.shape, np.float32)
    for axis in volume.grid.axes:
        steps, along = (
            np.moveaxis(np.diff(volume.voxels.astype(np.float32, copy=False), axis=axis) ** 2, axis, 0),
            np.moveaxis(total, axis, 0),
        )
        along[1:] += steps
        along[:-1] += steps
    return total
