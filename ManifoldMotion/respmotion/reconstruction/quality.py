"""What can be said of a reconstruction with no truth at hand."""

import numpy as np

from respmotion.manifold.distances import intrinsic_dimension, squared_distances
from respmotion.parallel import each
from respmotion.reconstruction.features import binned
from respmotion.values import SlicePosition, SliceScan


def mean_intrinsic_dimension(scan: SliceScan) -> float | None:
    """The thesis's estimate (5.3.2): the fractal dimension of each position's images, averaged."""

    def estimate(position: SlicePosition) -> float | None:
        points = binned(position)[:200]
        return intrinsic_dimension(squared_distances(points.reshape(len(points), -1)))

    found = [value for value in each(estimate, scan.positions) if value is not None]
    return round(float(np.mean(found)), 2) if found else None
