import numpy as np


def squared_distances(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """Between the rows of `a` (n, D) and of `b` (m, D), or within `a`."""
    # Images share a large mean, which would swamp their differences in single precision.
    centre = a.mean(0)
    a = a - centre
    other = a if b is None else b - centre
    norms = [np.einsum("ij,ij->i", rows, rows).astype(float) for rows in (a, other)]
    squared = (norms[0][:, None] + norms[1] - 2 * (a @ other.T)).clip(0)
    if b is None:
        np.fill_diagonal(squared, 0)
    return squared


def nearest_others(squared: np.ndarray, count: int) -> np.ndarray:
    """Each point's `count` nearest, closest first, never itself: (n, count)."""
    return np.argsort(squared + np.diag(np.full(len(squared), np.inf)), axis=1, kind="stable")[:, :count]


def normalised(values: np.ndarray) -> np.ndarray:
    """Scaled so that the largest is one, which makes kernel widths independent of the subject."""
    return values / (values.max() or 1)


def gaussian(distance: np.ndarray, sigma: float) -> np.ndarray:
    """Equation 4.8, of a distance that is already squared where the thesis squares it."""
    return np.exp(-distance / (2 * sigma**2))


def intrinsic_dimension(squared: np.ndarray) -> float | None:
    """Correlation dimension: the slope of log(pairs closer than r) against log(r), at small r.

    This is the Grassberger-Procaccia estimate that Camastra and Vinciarelli build on. None for too few points.
    """
    distances = np.sqrt(np.sort(squared[np.triu_indices(len(squared), 1)]))
    ranks = np.arange(max(len(distances) // 100, 2), len(distances) // 5)
    ranks = ranks[distances[ranks] > 0]
    if len(ranks) < 5 or np.ptp(distances[ranks]) == 0:
        return None
    return float(np.polyfit(np.log(distances[ranks]), np.log(ranks + 1), 1, w=ranks**-0.5)[0])
