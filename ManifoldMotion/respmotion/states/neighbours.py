"""Neighbouring positions move alike in the same state, where they can be compared at all."""

from collections.abc import Sequence

import numpy as np

from respmotion.manifold.maps import Costs
from respmotion.registration.pyramid import voxel_size
from respmotion.states.measuring import Measured
from respmotion.values import SliceScan, separable

# Offsets along the stack, the difference that is taken of their motion, and its weight.
_STENCILS = (((0, 1), (1, -1), 1.0), ((0, 3), (1, -1), 0.3), ((0, 1, 2), (1, -2, 1), 1.0))
_NODE_WEIGHT = 0.15  # the errors of nearby nodes are far from independent
# The diaphragm descends far less at the midline than at its domes, while the chest wall moves as one piece.
_DOWNWARD_CHANGE, _SIDEWAYS_CHANGE = 0.3, 0.015
_UNSHARED_WEIGHT = 1e4
_NEARBY = 2.0  # positions
_COMPARABLE = 0.5  # a cosine between the motion of neighbours


class NeighbourCue:
    """For one stack. Motion is (position, dimension, node), with the downward nodes before the sideways ones."""

    def __init__(self, scan: SliceScan, measured: Sequence[Measured], stack: int) -> None:
        self.members = scan.stacks[stack].members
        own = [measured[p] for p in self.members]
        self.modes = np.array([m.motion.modes.reshape(len(m.motion.modes), -1) for m in own], float)
        visibility = np.array([m.visibility.ravel() for m in own], float)
        self.trust = (visibility / (visibility + np.percentile(visibility, 75) + 1e-20)).clip(1e-6)
        nodes = own[0].motion.nodes
        self._shape, self._blur = (
            own[0].visibility.shape,
            separable.between(nodes, nodes, voxel_size(nodes))[1:],
        )
        self._upright = np.repeat(abs(nodes.directions[1:, 2]) > 0.7, visibility.shape[1] // 2)
        self._allowed: dict[tuple[int, ...], np.ndarray] = {}

    def motion(self, loadings: np.ndarray) -> np.ndarray:
        return loadings[self.members, : self.modes.shape[1]].swapaxes(1, 2) @ self.modes

    def agreement(self, loadings: np.ndarray) -> np.ndarray:
        """For each dimension, the usual cosine between the motion of neighbours."""
        motion, weights = (
            self.motion(loadings),
            self._shared(np.arange(len(self.members) - 1)[:, None] + [0, 1])[:, None],
        )
        both, first, second = (
            (a * b * weights).sum(2)
            for a, b in ((motion[:-1], motion[1:]), (motion[:-1],) * 2, (motion[1:],) * 2)
        )
        return (
            np.median(both / np.sqrt(first * second + 1e-20), axis=0)
            if len(both)
            else np.zeros(motion.shape[1])
        )

    def scales(self, slopes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """What each member's states are to be multiplied by, for a unit to move it as far as its neighbours.

        slopes: of each position's features by its state, (position, feature)
        spreads: of its states, over the usual spread, (position,). Time has already set the scale of those that
            vary much; but the fit spreads out those that hardly vary, and may turn them over.
        """
        motion, spreads = self.motion(slopes[..., None])[:, 0], spreads[self.members]
        apart = np.subtract.outer(*[np.arange(len(motion))] * 2)
        weights = np.exp(-((apart / _NEARBY) ** 2) / 2) * (apart != 0) * spreads**2 + 1e-12
        units = motion * np.sqrt(self.trust)
        units /= np.linalg.norm(units, axis=1)[:, None] + 1e-20
        links = units @ units.T * weights * weights.T
        if len(motion) < 3 or abs(links).sum() < _COMPARABLE * (weights * weights.T).sum():
            return np.ones(len(motion))
        # The signs that agree best along the whole stack.
        signs = np.where(np.linalg.eigh(links)[1][:, -1] < 0, -1, 1)
        signs *= 1 if signs @ spreads >= 0 else -1
        motion = motion * signs[:, None]
        usual = weights @ motion / weights.sum(1)[:, None]
        ratios = abs((motion * usual * self.trust).sum(1)) / ((usual**2 * self.trust).sum(1) + 1e-20) + 1e-9
        ratios = (ratios / np.average(ratios, weights=spreads**4 + 1e-12)).clip(0.1, 2)
        return signs * ratios ** (1 / (1 + spreads**4))

    def _shared(self, groups: np.ndarray) -> np.ndarray:
        return groups.shape[1] / (1 / self.trust[groups]).sum(1)

    def _pooled(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        above, below = (separable.apply(self._blur, a.reshape(-1, *self._shape)) for a in (values, weights))
        return (above / below).reshape(values.shape)

    def add_to(self, costs: Costs, maps: np.ndarray) -> None:
        loadings = costs.features.loadings(maps)
        motion, around = (
            self.motion(loadings),
            np.zeros((len(self.members), maps.shape[1], self.trust.shape[1])),
        )
        for offsets, signs, weight in _STENCILS:
            if not len(groups := np.arange(len(self.members) - offsets[-1])[:, None] + offsets):
                continue
            differences, means = np.tensordot(signs, motion[groups], (0, 1)), motion[groups].mean(1)
            precisions, variances = self._precisions(offsets, differences, self._shared(groups))
            pulls, stiffnesses, self._allowed[offsets] = self._fit(differences, means, precisions, variances)
            positions = self.members[groups]
            signed = loadings[positions] * np.reshape(signs, (-1, 1, 1))  # (group, position, feature, k)
            np.add.at(costs.vector, positions, weight * pulls[:, None] @ signed.swapaxes(2, 3))
            for own, loading, stiffness in zip(positions, signed, weight * stiffnesses):
                blocks = np.tensordot(np.tensordot(loading, stiffness, (2, 1)), loading, (4, 2))
                costs.matrix[own[:, None], :, :, own] += blocks.transpose(0, 4, 2, 1, 3, 5)
            if offsets[-1] < len(offsets):
                for column in groups.T:
                    around[column] += (len(offsets) * means - motion[column]) * precisions[:, None]
        self._keep_to_shared_motion(costs, maps, around, float(self.agreement(loadings)[:2].min()))

    def _precisions(
        self, offsets: tuple[int, ...], differences: np.ndarray, trust: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of each node and the variance of each dimension, from how well they have agreed, here and along the stack."""
        allowed = self._allowed.get(offsets)
        squares = (
            differences - (allowed if allowed is not None and allowed.shape == differences.shape else 0)
        ) ** 2 * trust[:, None]
        variances = squares.sum((0, 2)) / trust.sum() + 1e-6
        misfit = (squares / variances[:, None])[:, :2].mean(1)
        usual = (self._pooled(misfit, trust) + self._pooled(misfit.sum(0), trust.sum(0))) / 2
        return _NODE_WEIGHT * trust / (usual + 0.02), variances

    def _fit(
        self, differences: np.ndarray, means: np.ndarray, precisions: np.ndarray, variances: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Each group's normal equations for the change of basis B that explains its difference, and what anatomy does.

            difference_l = sum_k B_kl mean_k + s sideways_l + d_l main

        s and d are anatomy's; `main` is the strongest pattern of downward motion.
        """
        (count, rank, _), downward = means.shape, means * self._upright
        strongest = np.linalg.eigh(downward * precisions[:, None] @ downward.swapaxes(1, 2))[1][..., -1]
        patterns = np.concatenate([means, means - downward, strongest[:, None] @ downward], axis=1)
        # Which pattern each of B, s and d adds to each dimension: (unknown, dimension, pattern).
        own, of = np.eye(rank), np.eye(2 * rank + 1)
        by_basis = np.einsum("kp,lm->klmp", of[:rank], own).reshape(rank**2, rank, -1)
        design = np.concatenate([by_basis, of[None, rank:-1], own[..., None] * of[-1]])
        weighted, trusted = patterns * precisions[:, None], design / variances[:, None]
        products = trusted @ (weighted @ patterns.swapaxes(1, 2))[:, None]
        normal = products.reshape(count, len(design), -1) @ design.reshape(len(design), -1).T
        push = np.tensordot(differences @ weighted.swapaxes(1, 2), trusted, ((1, 2), (1, 2)))[..., None]
        ours, free = np.s_[: rank**2], np.s_[rank**2 :]
        changes = np.array([_SIDEWAYS_CHANGE] + [_DOWNWARD_CHANGE] * rank)
        inverse = np.linalg.inv(normal[:, free, free] + np.diag(changes**-2))
        through = normal[:, ours, free] @ inverse
        return (
            (push[:, ours] - through @ push[:, free]).reshape(count, rank, rank),
            (normal[:, ours, ours] - through @ normal[:, free, ours]).reshape(count, *(rank,) * 4),
            np.tensordot((inverse @ push[:, free])[..., 0], design[free], 1) @ patterns,
        )

    def _keep_to_shared_motion(
        self, costs: Costs, maps: np.ndarray, around: np.ndarray, agreement: float
    ) -> None:
        """Where neighbours agree, the main dimensions are read from the motion that they share, not from noise."""
        probes = np.zeros((*around.shape[:2], maps.shape[2]))
        probes[..., : self.modes.shape[1]] = around @ self.modes.swapaxes(1, 2)
        probes = np.concatenate(
            [
                probes[:, :2] / (np.linalg.norm(probes[:, :2], axis=2, keepdims=True) + 1e-20),
                maps[self.members, 2:],
            ],
            axis=1,
        )
        covariances, blocks = (
            costs.features.covariances[self.members],
            np.zeros_like(costs.features.covariances),
        )
        across = covariances @ probes.swapaxes(1, 2)
        blocks[self.members] = covariances - across @ np.linalg.pinv(
            probes @ across, 1e-9, hermitian=True
        ) @ across.swapaxes(1, 2)
        costs.add_within(
            _UNSHARED_WEIGHT * np.clip((agreement - 0.6) / 0.3, 0, 1) ** 3 * blocks,
            range(min(maps.shape[1], 2)),
        )
