"""The autoadaptive motion model of the thesis's chapter 6."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from respmotion.errors import InputError
from respmotion.manifold.costs import lle_cost
from respmotion.manifold.distances import gaussian, normalised, squared_distances
from respmotion.manifold.embedding import embed_jointly
from respmotion.manifold.kernels import one_to_one
from respmotion.parallel import each
from respmotion.registration.modes import register_slices
from respmotion.registration.transport import transported
from respmotion.tracking.base import Tracker
from respmotion.values import Grid, SliceScan
from respmotion.values.motion import MotionModel
from respmotion.values.sampling import LinearSampler

_SIGMA, _MU, _DIMENSIONS, _KAPPA = 0.5, 0.25, 3, 3  # section 6.3.1
type Pair = tuple[int, int]


def _rows(fields: np.ndarray) -> np.ndarray:
    return fields.reshape(len(fields), -1)


class AutoadaptiveModel(Tracker):
    """Groups of two positions: each with its neighbour, and each with the slice that crosses them all."""

    METHOD = "aamm"

    def __init__(self, exhale: SliceScan, fields: list[np.ndarray], adapt: bool, crossing: bool) -> None:
        super().__init__(exhale)
        self.fields, self.adapt, self.stack = fields, adapt, exhale.stacks[0]
        count = len(self.stack.members)
        if crossing and len(exhale.stacks) < 2:
            raise InputError("--method aamm needs a slice across the others; without one, pass --no-crossing")
        if count < 2 or abs(self.stack.grid.normal[2]) > 0.7:
            raise InputError("--method aamm needs a stack of sagittal or coronal slices")
        self.crossing = int(np.median(exhale.stacks[1].members)) if crossing else None
        pairs = [(p, p + 1) for p in range(count - 1)]
        both_ways = [*pairs, *(pair[::-1] for pair in pairs)]
        found = each(
            lambda pair: self._registered(self._image(pair[0])[None], pair[1]),
            both_ways,
            "Registering neighbours",
        )
        self._between, self._nodes = {pair: field for pair, (field, _) in zip(both_ways, found)}, found[0][1]
        self._moved = {(q, p): self._as_seen_by(q, p, fields[p]) for q, p in both_ways}
        if self.crossing is not None:
            self._crossing_nodes = self._registered(self._image(self.crossing)[None], self.crossing)[1]
            pairs += [(p, self.crossing) for p in range(count)]
        self._groups = dict(zip(pairs, each(self._embedded, pairs, "Embedding")))
        self._estimate = np.zeros((count, *fields[0].shape[1:]), np.float32)

    @classmethod
    def of(cls, scan: SliceScan, exhale: SliceScan, adapt: bool, crossing: bool) -> "AutoadaptiveModel":
        def registered(p: int) -> np.ndarray:
            return register_slices(
                scan.positions[p].images, exhale.positions[p].images[0], scan.positions[p].plane, 1
            )[0]

        return cls(
            exhale, each(registered, range(len(scan.positions)), "Registering slices"), adapt, crossing
        )

    def _image(self, p: int) -> np.ndarray:
        return self.exhale.positions[p].images[0]

    def _registered(self, images: np.ndarray, p: int) -> tuple[np.ndarray, Grid]:
        return register_slices(images, self._image(p), self.planes[p], smoothness=1)

    def _as_seen_by(self, q: int, p: int, fields: np.ndarray) -> np.ndarray:
        return np.concatenate([transported(field, self._between[q, p], self._nodes) for field in fields])

    def _distances(self, p: int, q: int) -> np.ndarray:
        """Equations 6.1 and 6.2."""
        if q != self.crossing:
            there = squared_distances(_rows(self._moved[q, p]), _rows(self.fields[q]))
            back = squared_distances(_rows(self.fields[p]), _rows(self._moved[p, q]))
            return (np.sqrt(there) + np.sqrt(back)) / 2
        grids = Grid(self._nodes.shape, self.planes[p].origin, self._nodes.steps), self._crossing_nodes
        upright = 1 + int(abs(grids[0].directions[1:, 2]).argmax())
        edge = grids[0].points()[0].take(0, 2 - upright)
        sideways = grids[0].directions[3 - upright]
        line = edge + np.outer(
            (grids[1].origin - edge) @ grids[1].normal / (sideways @ grids[1].normal), sideways
        )
        lines = []
        for grid, fields in zip(grids, (self.fields[p], self.fields[q])):
            downward = np.tensordot(fields, grid.directions[1:, 2], (1, 0))
            places = np.repeat(grid.to_indices(line).T[1:, None], len(fields), 1)
            lines.append(LinearSampler(downward, batched=True)(places))
        return np.sqrt(squared_distances(*lines))

    def _embedded(self, pair: Pair) -> list[np.ndarray]:
        costs = [
            lle_cost(squared_distances(_rows(self.fields[p])), round(2 * len(self.fields[p]) / 3))
            for p in pair
        ]
        links = one_to_one(gaussian(normalised(self._distances(*pair)) ** 2, _SIGMA))
        return embed_jointly(costs, {(0, 1): links}, _MU, _DIMENSIONS)

    def _update(self, position: int, image: np.ndarray, time: float | None) -> None:
        if position >= len(self._estimate) and position != self.crossing:
            return
        before = list(self.fields), dict(self._moved), dict(self._groups)
        field = self._registered(image[None], position)[0]
        self.fields[position] = np.concatenate([self.fields[position], field])
        for q, p in self._moved:
            if p == position:
                self._moved[q, p] = np.concatenate([self._moved[q, p], self._as_seen_by(q, p, field)])
        self._groups |= {pair: self._embedded(pair) for pair in self._groups if position in pair}
        self._propagate(position)
        if not self.adapt:
            self.fields, self._moved, self._groups = before

    def _propagate(self, start: int) -> None:
        """Along the fewest groups: the nearest sample is handed on, and the kappa nearest give the field (6.3)."""
        nearest, waiting = {start: len(self.fields[start]) - 1}, [start]
        if start != self.crossing:
            self._estimate[start] = self.fields[start][-1]
        while waiting:
            p = waiting.pop(0)
            # Groups with the crossing slice come first, so that it leads to the positions further away.
            for pair in sorted((pair for pair in self._groups if p in pair), key=lambda pair: -pair[1]):
                if (q := sum(pair) - p) in nearest:
                    continue
                own, others = self._groups[pair][:: 1 if pair[0] == p else -1]
                apart = cdist(own[[nearest[p]]], others)[0]
                closest = apart.argsort()[:_KAPPA]
                nearest[q] = int(closest[0])
                waiting.append(q)
                if q != self.crossing:
                    self._estimate[q] = np.average(self.fields[q][closest], 0, 1 / (apart[closest] + 1e-12))

    def motion(self, latency: float = 0) -> MotionModel:
        if latency:
            raise InputError("--method aamm cannot predict, so it takes no --latency")
        grid = self.stack.grid
        parts = np.array([self.stack.voxels(list(part)) for part in self._estimate.swapaxes(0, 1)])
        nodes = Grid(parts.shape[1:], grid.origin, np.vstack([grid.steps[0], self._nodes.steps[1:]]))
        vectors = np.tensordot(grid.directions[1:].T, parts, 1).astype(np.float32)
        return MotionModel(nodes, vectors[None], np.ones((1, 1)), forward=False)

    def as_arrays(self) -> dict[str, Any]:
        fields = {f"fields{p}": fields for p, fields in enumerate(self.fields)}
        return fields | {
            "estimate": self._estimate,
            "adapt": self.adapt,
            "crossing": self.crossing is not None,
        }

    @classmethod
    def from_arrays(cls, exhale: SliceScan, saved: dict[str, np.ndarray]) -> "AutoadaptiveModel":
        fields = [saved[f"fields{p}"] for p in range(len(exhale.positions))]
        model = cls(exhale, fields, bool(saved["adapt"]), bool(saved["crossing"]))
        model._estimate = saved["estimate"]
        return model
