"""Similarities U (n, m) between the points of two datasets, and the ways to keep only a few of them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from respmotion.manifold.distances import gaussian, nearest_others, normalised, squared_distances


class Links(NamedTuple):
    """The non-zero entries of U."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


def image_kernel(a: np.ndarray, b: np.ndarray, sigma: float) -> np.ndarray:
    """Equation 5.5, which does not square its distance."""
    return gaussian(normalised(np.sqrt(squared_distances(a, b))), sigma)


def graph_descriptors(squared: np.ndarray, length: int, sigma: float = 1.0) -> np.ndarray:
    """Where each point lies in its own dataset's graph (equations 7.2 to 7.4): (n, length).

    The steady state is scaled by n, and neighbourhoods are taken at `length` even shares of the dataset,
    so that datasets of unequal size compare. With length = n this is the thesis's R = n - 1.
    """
    count = len(squared)
    degree = gaussian(normalised(squared), sigma).sum(1)
    steady = degree / degree.mean()
    around = np.cumsum(steady[nearest_others(squared, count - 1)], axis=1) / np.arange(1, count)
    return np.column_stack([steady, around])[:, np.linspace(0, count - 1, length).round().astype(int)]


def descriptor_kernel(a: np.ndarray, b: np.ndarray, sigma: float) -> np.ndarray:
    """Equation 7.5."""
    return gaussian(normalised(squared_distances(a, b)), sigma)


def one_to_one(kernel: np.ndarray) -> Links:
    """The matching with the greatest total similarity. Surplus points of the larger dataset stay unmatched."""
    rows, columns = linear_sum_assignment(kernel, maximize=True)
    return Links(rows, columns, kernel[rows, columns])


def nearest_neighbour(kernel: np.ndarray) -> Links:
    return Links(np.arange(len(kernel)), kernel.argmax(1), kernel.max(1))


def orthogonalised(kernel: np.ndarray) -> Links:
    """Soft matches (Torki et al.): singular values set to one, then negative entries dropped."""
    left, _, right = np.linalg.svd(kernel, full_matrices=False)
    matches = left @ right
    rows, columns = (index.astype(np.int32) for index in np.nonzero(matches > 0))
    return Links(rows, columns, matches[rows, columns].astype(np.float32))
