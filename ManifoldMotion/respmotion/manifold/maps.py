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
_AT_REST = 0.2  # a quantile
_REST_STRAYS = 0.15  # deviations of the state, from one part of a scan to another


class Features:
    """Of all datasets, centred and with a one appended. A point that is not `sound` counts for nothing.

    `nuisance` (point, column) holds what changes the features but is no change of state. Its effect is taken
    out of each dataset's features, and it is given columns of its own before the one. Those have no covariance:
    the cues decide how much of it each map puts back, and nothing is gained by spreading the states along it.
    """

    def __init__(
        self,
        values: np.ndarray,
        dataset_of: np.ndarray,
        sound: np.ndarray,
        nuisance: np.ndarray | None = None,
    ) -> None:
        self.dataset_of, self.sound = dataset_of, sound
        self.nuisance = np.zeros((len(values), 0)) if nuisance is None else nuisance
        self.measured = values.shape[1]  # the columns before those of the nuisance
        self.members = [np.flatnonzero((dataset_of == p) & sound) for p in range(dataset_of.max() + 1)]
        self.counts = np.array([len(members) for members in self.members])
        self.values = np.zeros((len(values), self.measured + self.nuisance.shape[1] + 1))
        for members in self.members:
            own, other = (columns[members] - columns[members].mean(0) for columns in (values, self.nuisance))
            if other.any():
                own = own - other @ np.linalg.lstsq(other, own, rcond=1e-6)[0]
            self.values[members] = np.column_stack([own, other, np.ones(len(members))])
        self.width = self.values.shape[1]
        self.covariances = np.array([self.values[m].T @ self.values[m] / len(m) for m in self.members])
        self.covariances[:, self.measured :] = self.covariances[:, :, self.measured :] = 0
        columns = dataset_of[:, None] * self.width + np.arange(self.width)
        self.matrix = sparse.csr_array(
            (self.values.ravel(), columns.ravel(), self.width * np.arange(len(values) + 1))
        )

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

    def without_nuisance(self, maps: np.ndarray) -> np.ndarray:
        """The cues set the nuisance's effect on one dataset against another, but its effect on all can run away.

        So the first dimension's rest, which is its low end, is kept nearly level. Later dimensions then follow
        the nuisance only as far as the first does.
        """
        if not self.nuisance.size:
            return maps
        states, nuisance = self.states(maps)[self.sound], self.nuisance[self.sound]
        design = np.column_stack([nuisance, np.ones(len(states))])
        on_rest = _quantile_regression(design, states[:, 0], _AT_REST)[:-1]
        on_first = on_rest - on_rest.clip(-_REST_STRAYS, _REST_STRAYS)
        design = np.column_stack([design, states[:, 0] - nuisance @ on_first])
        effects = np.column_stack([on_first, np.linalg.lstsq(design, states[:, 1:], rcond=None)[0][:-2]])
        maps = maps.copy()
        maps[:, :, self.measured : -1] -= effects.T
        maps[:, :, -1] -= np.array([self.nuisance[members].mean(0) for members in self.members]) @ effects
        return self.standardised(maps)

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


def _quantile_regression(design: np.ndarray, values: np.ndarray, share: float) -> np.ndarray:
    """The coefficients that leave that share of the residuals negative, by reweighted least squares."""
    roots = np.ones(len(values))
    for _ in range(20):
        found = np.linalg.lstsq(design * roots[:, None], values * roots, rcond=None)[0]
        residuals = values - design @ found
        roots = np.sqrt(np.where(residuals < 0, 1 - share, share) / (abs(residuals) + 0.05))
    return found
