"""The default tracker: each slice gives a breathing state, and teaches the 3D model what that state does."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.motion.running import RunningFit
from respmotion.tracking.base import Tracker
from respmotion.tracking.bounds import MOVING, missed_variance, mode_variances, sampled_nodes, unseen_share
from respmotion.tracking.forecast import History
from respmotion.tracking.reading import Reading, at_nodes, read, teach, weight_slopes, weights_of
from respmotion.tracking.shift import Shift
from respmotion.tracking.views import Views, interpolation_misfit, views_of
from respmotion.values import Grid, SliceScan
from respmotion.values.motion import BOUND_OVER_RMS, MotionModel, Uncertainty, confidence_of

_NODES_MM = (8.0, 10.0, 10.0)
_SURPRISE = 9.0  # times the forecast's variance: a new pattern must not be held back by the old rhythm
_LEAST_FORECAST_VARIANCE = 0.1
_SUSPECT, _CORRUPT = 1.5, 2.5  # times the usual misfit: a shift is sought; the slice is not used
_BETTER_SHIFTED = 0.85  # a shift must leave no more of the misfit than this
_CORRUPT_MM = 3.0  # RMS: a slice that nothing explains may show a cough
_SURE_MM = 1.5  # RMS: a slice teaches nothing if it leaves the state and the shift less sure than this
_MISSED_SLICES = 4  # over which what the model misses is averaged
# A lasting misfit is all that shows of a shift through a single slice. Past its usual excess, it costs this much.
_USUAL_EXCESS, _MM_AN_EXCESS = 0.15, 11.0
_MISSED_OVER_SHOWN = 2.0  # as variances: a slice shows only the part across its edges and within its plane


def nodes_for(exhale: SliceScan) -> Grid:
    return exhale.stacks[0].grid.coarsened(_NODES_MM)


@dataclass
class Latest:
    """How well the newest slices were explained."""

    covariance: np.ndarray  # of the newest state, (dimension, dimension)
    excess: float = 0.0  # the newest slice's misfit: 0 if usual, 1 if corrupt
    mean_excess: float = 0.0  # its running mean
    missed: float = 0.0  # the running mean of `missed_variance`, in mm^2

    @property
    def corrupt(self) -> bool:
        return bool(self.excess >= 1)


class JointTracker(Tracker):
    """Its modes are those of `weights_of`. docs/tracking.md has the method.

    misfits: (position, 2), the usual one at exhale, and what a unit of depth adds to it
    """

    METHOD = "joint"

    def __init__(
        self,
        exhale: SliceScan,
        fit: RunningFit,
        history: History,
        misfits: np.ndarray,
        timed: bool,
        adapt: bool,
        views: Views | None = None,
    ) -> None:
        super().__init__(exhale)
        self.fit, self.history, self.misfits, self.timed, self.adapt = fit, history, misfits, timed, adapt
        self.views = views or views_of(exhale, fit.nodes)
        self.shift = Shift()
        self.latest = Latest(np.diag(history.states.var(0)))
        self.calibration_shift_mm = 0.0  # how far the patient moved during the calibration; not saved
        self.unseen = unseen_share(exhale)
        self._variances = mode_variances(fit, self.unseen, np.arange(len(fit.modes)))

    def _update(self, position: int, image: np.ndarray, time: float | None) -> float:
        history, latest, last = self.history, self.latest, self.history.times[-1]
        if self.timed and (time is None or not last <= time < np.inf):
            raise InputError(f"the slice needs a time, no earlier than the last one's {last:.3f} s")
        now = time if self.timed and time is not None else last + 1
        expected, variance = (
            history.forecast(now) if self.timed else (history.states.mean(0), history.states.var(0))
        )
        prior = variance.clip(_LEAST_FORECAST_VARIANCE)
        reading, jumped = self._read(position, image, expected, _SURPRISE * prior)
        latest.excess = float(np.clip((self._relative_misfit(position, reading) - 1) / (_CORRUPT - 1), 0, 1))
        if latest.corrupt or reading.blind:
            latest.covariance = np.diag(variance * history.surprise)
            history.add(now, expected, False)
            return self._confidence()

        if jumped:
            self.shift.jump(reading)
        else:
            self.shift.creep(reading)
        view = self.views[position][-1]
        measured = at_nodes(view, reading)
        latest.covariance = np.linalg.inv(reading.precision + np.diag(1 / prior))
        latest.missed += (missed_variance(*measured) - latest.missed) / _MISSED_SLICES
        latest.mean_excess += (latest.excess - latest.mean_excess) / _MISSED_SLICES
        sure = self._state_variance() + self._doubt_of_slice() < _SURE_MM**2
        history.add(now, reading.state, sure)
        if sure:
            history.judge(reading.state - expected, variance)
        # A single slice must not learn away the misfit that is its only sign of a shift through it.
        displaced = len(self.planes) == 1 and latest.mean_excess > _USUAL_EXCESS
        if sure and self.adapt and not displaced:
            teach(self.fit, view, reading.state, *measured)
            self.fit.sweeps += 1 / len(self.planes)
            self.fit.relax(view.nodes)
            self._variances[view.nodes] = mode_variances(self.fit, self.unseen, view.nodes)
        return self._confidence()

    def _read(
        self, position: int, image: np.ndarray, expected: np.ndarray, variance: np.ndarray
    ) -> tuple[Reading, bool]:
        """With the patient where they were, unless a shift explains the slice far better. True for a jump."""
        arguments = self.fit, self.views[position], image, expected, variance, self.shift.mm
        held = read(*arguments)
        if held.blind or (self.shift.explains(held) and self._relative_misfit(position, held) < _SUSPECT):
            return held, False
        moved = read(*arguments, seek_shift=True)
        if moved.blind or moved.misfit > _BETTER_SHIFTED * held.misfit:
            return held, False
        return moved, not self.shift.explains(moved)

    def _relative_misfit(self, position: int, reading: Reading) -> float:
        """Over what is usual at that position, depth and shift."""
        usual = self.misfits[position] @ [1, abs(reading.state[0])]
        between = interpolation_misfit(self.exhale, position, reading.shift, reading.comparison)
        return float(reading.misfit / (np.hypot(usual, between) + 1e-20))

    def _state_variance(self) -> float:
        """What the covariance C of the state means in mm^2 where tissue moves: trace(U C U').

        Each dimension counts by its own motion U. One that moves nothing can hardly be read, and need not be.
        """
        covariance = self.latest.covariance
        modes = self.fit.modes[sampled_nodes(self.fit), 3:-3].reshape(-1, len(covariance), 3)
        return float(np.percentile(np.einsum("nkc,kl,nlc->n", modes, covariance, modes), MOVING))

    def _doubt_of_slice(self) -> float:
        """The variance in mm^2 of the shift, and for a misfit. That stays small until the slice is nearly corrupt."""
        return self.shift.variance + _CORRUPT_MM**2 * self.latest.excess**4

    def _unmodelled(self) -> float:
        """The variance in mm^2 of all motion that the modes do not hold."""
        lasting = _MM_AN_EXCESS * max(self.latest.mean_excess - _USUAL_EXCESS, 0)
        return self._doubt_of_slice() + _MISSED_OVER_SHOWN * self.latest.missed + lasting**2

    def _confidence(self) -> float:
        of_modes = self._variances[sampled_nodes(self.fit)] @ weights_of(self.history.states[-1]) ** 2
        variance = self._state_variance() + np.median(of_modes) + self._unmodelled()
        return float(confidence_of(BOUND_OVER_RMS * np.sqrt(variance)))

    def motion(self, latency: float = 0) -> MotionModel:
        if latency and not self.timed:
            raise InputError("--latency needs a time for each slice")
        state, covariance = self.history.states[-1], self.latest.covariance
        if latency:
            state, variance = self.history.forecast(self.history.times[-1] + latency)
            covariance = covariance + np.diag(variance * self.history.surprise)
        # The nodes move with the patient, and the constant mode leads back.
        nodes = replace(self.fit.nodes, origin=self.fit.nodes.origin + self.shift.mm)
        modes, slopes = self.fit.on_grid(), weight_slopes(state)
        modes[0] -= self.shift.mm[:, None, None, None]
        uncertainty = Uncertainty(
            weights=(slopes.T @ covariance @ slopes)[None],
            modes=self._variances.T.copy().reshape(-1, *nodes.shape),
            unmodelled=np.array([self._unmodelled()]),
        )
        return MotionModel(nodes, modes, weights_of(state[None]), forward=False, uncertainty=uncertainty)

    def as_arrays(self) -> dict[str, Any]:
        fit = self.fit
        arrays: dict[str, Any] = {"modes": fit.modes, "normal": fit.normal, "pull": fit.right_side}
        arrays |= {"stiffness": fit.stiffness, "sweeps": fit.sweeps, "variances": self._variances}
        arrays |= {"misfits": self.misfits, "timed": self.timed, "adapt": self.adapt}
        arrays |= {f"shift_{name}": value for name, value in vars(self.shift).items()}
        arrays |= {f"latest_{name}": value for name, value in vars(self.latest).items()}
        return arrays | vars(self.history)

    @classmethod
    def from_arrays(cls, exhale: SliceScan, saved: dict[str, np.ndarray]) -> "JointTracker":
        modes, normal, right_side = saved["modes"], saved["normal"], saved["pull"]
        fit = RunningFit(
            nodes_for(exhale), modes, normal, right_side, saved["stiffness"], float(saved["sweeps"])
        )
        history = History(saved["times"], saved["states"], saved["sound"])
        tracker = cls(exhale, fit, history, saved["misfits"], bool(saved["timed"]), bool(saved["adapt"]))
        if "variances" in saved:  # since version 2
            tracker._variances = saved["variances"]
            tracker.shift = Shift(*(saved[f"shift_{part.name}"] for part in fields(Shift)))
            numbers = (float(saved[f"latest_{part.name}"]) for part in fields(Latest)[1:])
            tracker.latest = Latest(saved["latest_covariance"], *numbers)
            history.surprise = float(saved["surprise"])
        return tracker
