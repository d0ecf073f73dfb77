"""The default tracker: each slice gives a breathing state, and teaches the 3D model what that state does."""

from typing import Any, NamedTuple

import numpy as np

from respmotion.errors import InputError
from respmotion.states import LOW_CONFIDENCE
from respmotion.tracking.base import Tracker
from respmotion.tracking.forecast import History
from respmotion.tracking.model import MotionModel
from respmotion.tracking.views import Comparison, View, slab_at
from respmotion.values import DisplacementField, Grid, SliceScan

_NODES_MM = (8.0, 10.0, 10.0)
_DEEP = 2.8  # a usual inhale: exhale is 0, and the calibration's deviation 1
_DEPTHS = np.arange(-1.0, 9.1, 1.0)
_STEPS = (4, 3)
_ROBUST = 4.0
_PIXEL_WEIGHT = 0.05  # the errors of nearby pixels are far from independent
_STATE_WEIGHT = 0.02
_SURPRISE = 9.0  # a new pattern must not be held back by the old rhythm
_HALF_CONFIDENT_MM = 1.5
_MISFIT = 2.5
_SAMPLED_NODES = 1000
_MODEL_PARTS = ("modes", "normal", "pull", "stiffness")


class Reading(NamedTuple):
    state: np.ndarray
    covariance: np.ndarray  # of the state
    shift_mm: float  # of the whole slice, beyond what breathing does
    misfit: float  # RMS, in the image's units
    comparison: Comparison
    weights: np.ndarray


def nodes_for(exhale: SliceScan) -> Grid:
    return exhale.stacks[0].grid.coarsened(_NODES_MM)


def terms_of(states: np.ndarray) -> np.ndarray:
    """One, the state, and the depth past a usual inhale, so that deep breaths may differ from scaled quiet ones."""
    depth = states[..., :1]
    return np.concatenate([np.ones_like(depth), states, (depth - _DEEP).clip(0)], axis=-1).astype(np.float32)


class JointTracker(Tracker):
    METHOD = "joint"

    def __init__(
        self,
        exhale: SliceScan,
        model: MotionModel,
        history: History,
        misfits: np.ndarray,
        timed: bool,
        adapt: bool,
    ) -> None:
        """`misfits` (position, 2) is the usual one at exhale, and what a unit of depth adds to it."""
        super().__init__(exhale)
        self.model, self.history, self.misfits, self.timed, self.adapt = model, history, misfits, timed, adapt
        slabs = (slab_at(exhale, p) for p in range(len(self.planes)))
        self.views = [
            [View(slab, plane, model.nodes, n) for n in (2, 1)] for slab, plane in zip(slabs, self.planes)
        ]

    def _update(self, position: int, image: np.ndarray, time: float | None) -> float:
        history, last = self.history, self.history.times[-1]
        if self.timed and (time is None or not last <= time < np.inf):
            raise InputError(f"the slice needs a time, no earlier than the last one's {last:.3f} s")
        now = time if self.timed and time is not None else last + 1
        expected, doubt = (
            history.forecast(now) if self.timed else (history.states.mean(0), history.states.var(0))
        )
        reading = self.read(position, image, expected, _SURPRISE * doubt.clip(0.1))
        usual = self.misfits[position] @ [1, abs(reading.state[0])]
        odd = (reading.misfit / usual - 1) / (_MISFIT - 1)
        errors = self._squared_error(reading.covariance) + reading.shift_mm**2
        confidence = float(1 / (1 + errors / _HALF_CONFIDENT_MM**2 + max(odd, 0) ** 4))
        sound = confidence >= LOW_CONFIDENCE
        history.add(now, reading.state if odd < 1 else expected, sound)
        if sound and self.adapt:
            self.learn(position, reading.state, reading.comparison, reading.weights)
            self.model.relax(self.views[position][-1].nodes)
        return confidence

    def _squared_error(self, covariance: np.ndarray) -> float:
        """What the doubt in the state means in mm^2, at the nodes that move most: trace(U C U').

        Each dimension counts by its own motion U. One that moves nothing can hardly be read, and need not be.
        """
        some = self.model.modes[:: len(self.model.modes) // _SAMPLED_NODES + 1]
        modes = some[:, 3:-3].reshape(len(some), -1, 3)
        return float(np.percentile(np.einsum("nkc,kl,nlc->n", modes, covariance, modes), 85))

    def read(
        self, position: int, image: np.ndarray, expected: np.ndarray, doubt: np.ndarray, search: bool = True
    ) -> Reading:
        """The most probable state, by a search over depth and then Gauss-Newton steps from coarse to fine."""
        state, views = expected, self.views[position]
        for view, steps in list(zip(views, _STEPS))[not search :]:
            soft = view.softened(image)
            modes = (
                (view.from_nodes @ self.model.modes[view.nodes]).T.reshape(-1, 3, len(soft)).swapaxes(0, 1)
            )
            if view is views[0]:
                tried = np.vstack([expected, np.outer(_DEPTHS, np.eye(len(state))[0])])
                misses, _, seen = view.compare(soft, terms_of(tried) @ modes)
                state = tried[((abs(misses) * seen).sum(1) / (seen.sum(1) + 1e-9)).argmin()]
            for _ in range(steps):
                at, comparison = state, view.compare(soft, terms_of(state[None]) @ modes)
                misses, slopes = comparison.misses[0], comparison.slopes[:, 0]
                squares = misses**2
                spread = squares @ comparison.seen[0] / max(int(comparison.seen.sum()), 1) + 1e-20
                weights = comparison.seen[0] / (spread + squares / _ROBUST)
                by_term = np.einsum("cp,ckp->kp", slopes, modes)
                by_state = by_term[1:-1]
                by_state[0] += by_term[-1] * (state[0] > _DEEP)
                normal = _STATE_WEIGHT * (by_state * weights) @ by_state.T + np.diag(1 / doubt)
                pull = _STATE_WEIGHT * by_state @ (weights * misses) + (expected - state) / doubt
                state = state + np.linalg.solve(normal, pull).clip(-1, 1)
        # The same comparison, as it would be at the final state.
        misses = misses - (state - at).astype(np.float32) @ by_state
        design = np.vstack([by_state, self.planes[position].directions[1:] @ slopes])
        free = (design * weights) @ design.T
        shift = np.linalg.solve(
            free + (1e-4 * np.diag(np.diag(free)) + np.eye(len(free))), design @ (weights * misses)
        )[-2:]
        return Reading(
            state,
            np.linalg.inv(normal + np.diag((_SURPRISE - 1) / doubt)),
            float(np.linalg.norm(shift)),
            float(np.sqrt(spread)),
            Comparison(misses, slopes, weights > 0),
            weights,
        )

    def learn(self, position: int, state: np.ndarray, comparison: Comparison, weights: np.ndarray) -> None:
        view, terms, slopes = self.views[position][-1], terms_of(state), comparison.slopes.T
        weighted = slopes * (np.float32(_PIXEL_WEIGHT) * weights)[:, None]
        precision = (view.to_nodes @ (weighted[:, :, None] * slopes[:, None]).reshape(-1, 9)).reshape(
            -1, 3, 3
        )
        pull = view.to_nodes @ (weighted * comparison.misses[:, None])
        pull += (precision @ self.model.at(view.nodes, terms)[..., None])[..., 0]
        self.model.add(view.nodes, terms, precision, pull)
        self.model.sweeps += 1 / len(self.planes)

    def field(self, latency: float = 0) -> DisplacementField:
        if latency and not self.timed:
            raise InputError("--latency needs a time for each slice")
        state = (
            self.history.forecast(self.history.times[-1] + latency)[0] if latency else self.history.states[-1]
        )
        return self.model.field(terms_of(state))

    def as_arrays(self) -> dict[str, Any]:
        model = {name: getattr(self.model, name) for name in (*_MODEL_PARTS, "sweeps")}
        return (
            model | vars(self.history) | {"misfits": self.misfits, "timed": self.timed, "adapt": self.adapt}
        )

    @classmethod
    def from_arrays(cls, exhale: SliceScan, saved: dict[str, np.ndarray]) -> "JointTracker":
        parts: dict[str, Any] = {name: saved[name] for name in _MODEL_PARTS}
        model = MotionModel(nodes_for(exhale), **parts, sweeps=float(saved["sweeps"]))
        history = History(saved["times"], saved["states"], saved["sound"])
        return cls(exhale, model, history, saved["misfits"], bool(saved["timed"]), bool(saved["adapt"]))
