"""An affine map for each dataset, from its features into one space of states, fitted by maximum likelihood.

Each cue adds a quadratic cost. The log-determinant of each map, which the change of variables brings, keeps
the states of every dataset spread out: without it the cheapest solution silences all but a few of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

_RIDGE = 0.004  # a feature is never trusted beyond 0.06 of its unit
_STEPS = 6


class Features:
    """Of all datasets, centred and with a one appended. A point that is not `sound` counts for nothing.

    `group_of` (point,) parts each dataset into groups whose features differ by an offset that is no change of
    state. Each is centred alone, and all but a dataset's largest get a column of their own before the one.
    Those columns have no covariance, so the cues fit the offsets, and nothing is gained by spreading them.
    """

    def __init__(
        self,
        values: np.ndarray,
        dataset_of: np.ndarray,
        sound: np.ndarray,
        group_of: np.ndarray | None = None,
    ) -> None:
        self.dataset_of, self.sound = dataset_of, sound
        self.group_of = np.zeros(len(values), int) if group_of is None else group_of
        self.measured = values.shape[1]  # the columns before those of the offsets
        self.members = [np.flatnonzero((dataset_of == p) & sound) for p in range(dataset_of.max() + 1)]
        self.counts = np.array([len(members) for members in self.members])
        groups = [self.groups(members) for members in self.members]
        self.values = np.zeros((len(values), self.measured + max(map(len, groups))))
        self.values[sound, -1] = 1
        for own in groups:
            for n, group in enumerate(own):
                self.values[group, : self.measured] = values[group] - values[group].mean(0)
                self.values[group, -1 - n] = 1
        self.width = self.values.shape[1]
        self.covariances = np.array([self.values[m].T @ self.values[m] / len(m) for m in self.members])
        self.covariances[:, self.measured :] = self.covariances[:, :, self.measured :] = 0
        columns = dataset_of[:, None] * self.width + np.arange(self.width)
        self.matrix = sparse.csr_array(
            (self.values.ravel(), columns.ravel(), self.width * np.arange(len(values) + 1))
        )

    def groups(self, members: np.ndarray) -> list[np.ndarray]:
        """Of these points, the largest first."""
        own = self.group_of[members]
        return sorted((members[own == group] for group in np.unique(own)), key=len, reverse=True)

    def states(self, maps: np.ndarray) -> np.ndarray:
        """`maps` is (dataset, dimension, feature)."""
        return self.matrix @ maps.swapaxes(1, 2).reshape(-1, maps.shape[1])

    def loadings(self, maps: np.ndarray) -> np.ndarray:
        """How the features change with the state: (dataset, feature, dimension)."""
        across = self.covariances @ maps.swapaxes(1, 2)
        return across @ np.linalg.inv(maps @ across + 1e-6 * np.eye(maps.shape[1]))

    def maps_for(self, states: Sequence[np.ndarray]) -> np.ndarray:
        """Those that come nearest to giving these states to each dataset's members."""
        ridge = 1e-5 * np.trace(self.covariances.mean(0)) + 1e-12
        maps = []
        for members, wanted in zip(self.members, states):
            values = self.values[members]
            maps.append(
                np.linalg.solve(
                    values.T @ values + len(values) * ridge * np.eye(self.width), values.T @ wanted
                ).T
            )
        return np.array(maps)

    def standardised(self, maps: np.ndarray) -> np.ndarray:
        """So that all states together have zero mean and unit covariance."""
        states, maps = self.states(maps)[self.sound], maps.copy()
        maps[:, :, -1] -= states.mean(0)
        covariance = np.atleast_2d(np.cov(states.T, bias=True)) + 1e-9 * np.eye(maps.shape[1])
        return np.linalg.inv(np.linalg.cholesky(covariance)) @ maps


@dataclass
class Costs:
    """Half of w' matrix w, less vector' w, less `counts` times each map's log-determinant."""

    features: Features
    matrix: np.ndarray  # (dataset, dimension, feature) twice
    vector: np.ndarray
    counts: np.ndarray

    @classmethod
    def none(cls, features: Features, maps: np.ndarray) -> "Costs":
        return cls(features, np.zeros(maps.shape * 2), np.zeros(maps.shape), np.zeros(len(maps)))

    def add_within(self, blocks: np.ndarray, dimensions: Sequence[int] | None = None) -> None:
        """A cost (dataset, feature, feature) on each dataset's own map."""
        every = np.arange(len(blocks))
        for k in range(self.vector.shape[1]) if dimensions is None else dimensions:
            self.matrix[every, k, :, every, k] += blocks

    def minimised(self, maps: np.ndarray) -> np.ndarray:
        """Steps from `maps`, with the log-determinant's curvature held fixed so that one factorisation serves."""
        features, counts = self.features, self.counts[:, None, None]
        ridge = np.diag([_RIDGE] * (features.width - 1) + [1e-9])
        self.add_within(counts * (features.covariances + ridge))
        factor = linalg.cho_factor(self.matrix.reshape(maps.size, -1).T, overwrite_a=True, check_finite=False)
        for _ in range(_STEPS):
            pull = self.vector + counts * (
                features.loadings(maps).swapaxes(1, 2) + maps @ features.covariances
            )
            maps = linalg.cho_solve(factor, pull.ravel(), check_finite=False).reshape(maps.shape)
        return features.standardised(maps)
