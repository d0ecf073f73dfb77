"""Two-step alignment (thesis 4.3.1): flip one embedding onto another, then iterate closest points."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from respmotion.manifold.distances import squared_distances


def align_points(points: np.ndarray, target: np.ndarray, anchor: int, target_anchor: int) -> np.ndarray:
    """`points` moved rigidly onto `target`. The anchors are known to correspond, and settle the signs."""
    moved = points * np.where(points[anchor] * target[target_anchor] < 0, -1, 1)
    previous = None
    for _ in range(100):
        closest = squared_distances(moved, target).argmin(1)
        if np.array_equal(closest, previous):  # type: ignore[arg-type]
            break
        previous, matched, centred = closest, target[closest], moved - moved.mean(0)
        moved = centred @ orthogonal_procrustes(centred, matched - matched.mean(0))[0] + matched.mean(0)
    return moved
