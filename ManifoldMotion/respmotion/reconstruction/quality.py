"""What can be said of a reconstruction with no truth at hand."""

import numpy as np

from respmotion.parallel import each
from respmotion.reconstruction.features import binned
from respmotion.reconstruction.result import Reconstruction
from respmotion.values import SlicePosition, SliceScan
from respmotion.values.separable import gaussian_weights


def mean_intrinsic_dimension(scan: SliceScan) -> float | None:
    """The thesis's estimate (5.3.2): the fractal dimension of each position's images, averaged."""

    from respmotion.manifold.distances import intrinsic_dimension, squared_distances

    def estimate(position: SlicePosition) -> float | None:
        points = binned(position)[:200]
        return intrinsic_dimension(squared_distances(points.reshape(len(points), -1)))

    found = [value for value in each(estimate, scan.positions) if value is not None]
    return round(float(np.mean(found)), 2) if found else None


def liveliest_voxel(result: Reconstruction) -> np.ndarray:
    """Indices in the first stack of the planes in which breathing changes most."""
    exhale, inhale = (result.frame(int(abs(result.signal - depth).argmin())).voxels for depth in (0, 1))
    change = abs(inhale.astype(np.float32) - exhale)
    profiles = [change.sum(tuple({0, 1, 2} - {axis})) for axis in range(3)]
    return np.array(
        [gaussian_weights(np.arange(len(p)), len(p), len(p) / 20).dot(p).argmax() for p in profiles]
    )
