"""From aligned embeddings to a table: for each point of each dataset, its partner in every dataset."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist


def nearest_in_one_space(embeddings: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each dataset, (n, datasets)."""
    tables = [np.column_stack([cdist(own, other).argmin(1) for other in embeddings]) for own in embeddings]
    for number, table in enumerate(tables):
        table[:, number] = np.arange(len(table))
    return tables


def propagate(unlike: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Steps from group to group along a chain (thesis figure 5.2).

    `unlike[p]` (n, m) says how unlike the points of dataset p are to those of dataset p + 1.
    """
    forward, backward = [u.argmin(1) for u in unlike], [u.argmin(0) for u in unlike]
    tables = []
    for start, count in enumerate([*map(len, forward), len(backward[-1])]):
        partners = [np.arange(count)]
        for step in forward[start:]:
            partners.append(step[partners[-1]])
        for step in backward[:start][::-1]:
            partners.insert(0, step[partners[0]])
        tables.append(np.column_stack(partners))
    return tables
