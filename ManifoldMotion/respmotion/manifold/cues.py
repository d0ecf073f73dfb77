"""What ties datasets together even if they have no anatomy in common: time, the shape of breathing, a trace."""

import numpy as np
from scipy import sparse

from respmotion.manifold.maps import Costs, Features
from respmotion.manifold.rhythm import Rhythm
from respmotion.parallel import each

_BEFORE, _AROUND = np.arange(-6, 0), np.array([-4, -3, -2, -1, 1, 2, 3, 4])
_LEAST_NOISE = 0.003
_COMPONENTS = 6
_LEAST_SPREAD = 0.01


class TimeCue:
    """Points taken a moment apart have almost the same state."""

    def __init__(self, features: Features, times: np.ndarray) -> None:
        self.features, self.times = features, times
        # Within one dataset, every smooth feature is predictable, so only a change of dataset is evidence.
        self.switches = np.append(False, np.diff(features.dataset_of) != 0) & features.sound
        self.interleaved = np.bincount(features.dataset_of, self.switches) > features.counts / 2
        self._noise = np.empty((len(features.members), 0))

    def noise(self, dimension: int) -> np.ndarray:
        return np.where(self.features.sound, self._noise[self.features.dataset_of, dimension], 1e6)

    def listen(self, states: np.ndarray) -> None:
        """Learns the rhythm and each dataset's noise, and what the others say of each point: `expected`, `doubt`."""
        features, sound = self.features, self.features.sound
        if self._noise.shape[1] != states.shape[1]:
            self._noise = np.full((len(features.members), states.shape[1]), 0.1)
        depth, *lesser = (np.interp(self.times, self.times[sound], s[sound]) for s in states.T)
        main = Rhythm.of(self.times, depth)
        self._rhythms = [main, *(Rhythm.of(self.times, values, main.breath_hz) for values in lesser)]
        self.expected, self.doubt = np.empty((2, *states.shape))
        predictors = each(
            lambda k: self._rhythms[k].predictors(self.times, self.noise(k), _AROUND), range(states.shape[1])
        )
        for k, (others, weights, doubt) in enumerate(predictors):
            self.doubt[:, k] = doubt
            self.expected[:, k] = (weights * states[others, k]).sum(1)
            surplus = ((states[:, k] - self.expected[:, k]) ** 2 - self.doubt[:, k]) * sound
            found = (np.bincount(features.dataset_of, surplus) / features.counts).clip(0)
            self._noise[:, k] = (0.7 * found + 0.3 * self._noise[:, k]).clip(_LEAST_NOISE)

    def explained(self, states: np.ndarray) -> np.ndarray:
        """The share of each dimension that other datasets predict."""
        tied = self.switches & self.interleaved[self.features.dataset_of]
        return 1 - ((states - self.expected)[tied] ** 2).mean(0) if tied.any() else np.zeros(states.shape[1])

    def smoothed(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's own state weighed against what the others say, and the variance of that."""
        noise = np.column_stack([self.noise(k) for k in range(states.shape[1])])
        own = self.doubt / (self.doubt + noise)
        return own * states + (1 - own) * self.expected, own * noise

    def surprise(self, dimension: int) -> np.ndarray:
        """The cost of one dimension, as a matrix over (dataset, feature): each switch's error of prediction."""
        noise, count = self.noise(dimension), len(self.times)
        others, weights, doubt = self._rhythms[dimension].predictors(self.times, noise, _BEFORE)
        predict = sparse.csr_array(
            (weights.ravel(), others.ravel(), len(_BEFORE) * np.arange(count + 1)), (count, count)
        )
        misses = sparse.diags_array(self.switches / np.sqrt(doubt + noise)) @ (
            sparse.eye_array(count) - predict
        )
        matrix = self.features.matrix
        return (matrix.T.tocsr() @ ((misses.T @ misses).tocsr() @ matrix)).toarray()

    def add_to(self, costs: Costs) -> None:
        for k, surprise in enumerate(each(self.surprise, range(len(self._rhythms)))):
            costs.matrix[:, k, :, :, k] += surprise.reshape(costs.matrix[:, k, :, :, k].shape)
        costs.counts += np.bincount(self.features.dataset_of, self.switches)


class ShapeCue:
    """Every dataset sees the same breathing, and above all the same rest at exhale. A Gaussian mixture models it.

    Time alone cannot tell a dataset's offset from breathing that keeps step with the sweep; this can.
    """

    def __init__(self, features: Features, weights: np.ndarray, sharp: bool = False) -> None:
        """`weights`: how much of an independent sample each dataset's points are. `sharp` is for aligned ones."""
        self.features, self.weights, self._rounds = features, weights, 3 if sharp else 0
        self._shares: np.ndarray | None = None

    def add_to(self, costs: Costs, states: np.ndarray) -> None:
        features, sound = self.features, self.features.sound[:, None]
        if self._shares is None:
            self._shares = (
                np.eye(_COMPONENTS)[states[:, 0].argsort().argsort() * _COMPONENTS // len(states)] * sound
            )
        # Blurred at first, so that datasets are not caught in components of their own.
        blur, self._rounds = (
            max(0.3 / 2**self._rounds, _LEAST_SPREAD) * np.eye(states.shape[1]),
            self._rounds + 1,
        )
        for _ in range(5):
            sizes = self._shares.sum(0) + 1e-9
            means = self._shares.T @ states / sizes[:, None]
            offsets = states - means[:, None]
            precisions = np.linalg.inv(
                (offsets * (self._shares / sizes).T[..., None]).swapaxes(1, 2) @ offsets + blur
            )
            logs = (
                np.log(sizes)
                + np.linalg.slogdet(precisions)[1] / 2
                - (offsets @ precisions * offsets).sum(2).T / 2
            )
            likelihoods = np.exp(logs - logs.max(1, keepdims=True))
            self._shares = sound * likelihoods / likelihoods.sum(1, keepdims=True)
        for p, members in enumerate(features.members):
            values, shares = features.values[members], self._shares[members].T * self.weights[p]
            costs.matrix[p, :, :, p] += np.einsum(
                "ckl,cab->kalb", precisions, (shares[:, None] * values.T) @ values
            )
            costs.vector[p] += np.einsum("ckl,cl,ca->ka", precisions, means, shares @ values)
        costs.counts += self.weights * features.counts


def add_trace(costs: Costs, states: np.ndarray, trace: np.ndarray, weights: np.ndarray) -> None:
    """Pulls each dimension towards what `trace` (point, channel) predicts, as far as it predicts anything."""
    features = costs.features
    design = np.column_stack([trace, np.ones(len(trace))])
    predicted = design @ np.linalg.lstsq(design[features.sound], states[features.sound], rcond=None)[0]
    moments = np.array(
        [features.values[members].T @ features.values[members] for members in features.members]
    )
    for k, left in enumerate(((states - predicted)[features.sound] ** 2).mean(0).clip(_LEAST_NOISE, 1)):
        costs.add_within((weights * (1 / left - 1))[:, None, None] * moments, [k])
        costs.vector[:, k] += (
            weights[:, None] / left * (features.matrix.T @ predicted[:, k]).reshape(len(weights), -1)
        )
