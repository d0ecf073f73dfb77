"""From each frame's breathing state, time and posture to its weights of the modes."""

import numpy as np

from respmotion.states.chronology import Chronology, chronology_of
from respmotion.states.finding import SliceStates

_BENT_RANGE = (-2.0, 2.5)  # deviations of depth; a path goes straight on beyond what most breaths reach
_SLOW_DEGREE = 2
_LONGEST_SLOW_S = 200.0  # of scan for each further degree
_MOST_SLOW = 5
# Against the first mode's. A mode is as much smoother as its motion is expected to be smaller.
_LESSER_STIFFNESS, _BENT_STIFFNESS, _SLOW_STIFFNESS, _SHIFT_STIFFNESS = 25.0, 50.0, 8.0, 100.0


class Terms:
    """w_n = (s_n, q(s_n1), slow polynomials of t_n, 1 if the patient lies in posture j), each about its mean.

    The state s is free in every frame: the depth of the breath, a second way of breathing, such as with the
    chest, and the speed, whose mode is the lag. q is the square of the depth, whose mode bends the path.
    """

    def __init__(self, found: SliceStates) -> None:
        scan, postures = found.scan, found.postures
        # A scan that finishes each position in turn never sees one place at two times.
        self.revisits = not scan.in_turn or len(scan.positions) == 1
        steps = (postures.of_frame[:, None] == np.arange(1, len(postures))).astype(float)
        slow = _slow_terms(found) if self.revisits else np.zeros((len(scan), 0))
        self._fixed = np.hstack([slow, steps - steps.mean(0)])
        self.chronology = chronology_of(scan, found.alignment.states[:, 0])
        self.first_states = _first_states(found, self._fixed, self.chronology)
        self.dimensions = count = self.first_states.shape[1]
        self.breathing, self.slow = np.s_[: count + 1], np.s_[count + 1 : count + 1 + slow.shape[1]]
        self.shifts = np.s_[self.slow.stop : self.slow.stop + steps.shape[1]]
        depth = self.first_states[:, 0]
        self._line = np.polyfit(depth, _square(depth), 1)
        self._scale = max((_square(depth) - np.polyval(self._line, depth)).std(), 0.3)
        stiffness = [1, *[_LESSER_STIFFNESS] * (count - 1), _BENT_STIFFNESS]
        stiffness += [_SLOW_STIFFNESS] * slow.shape[1] + [_SHIFT_STIFFNESS] * steps.shape[1]
        self.stiffness = np.array(stiffness, np.float32)

    def weights(self, states: np.ndarray, frames: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """(frame, mode), from the `states` (frame, dimension) of those `frames`."""
        bend = (_square(states[:, 0]) - np.polyval(self._line, states[:, 0])) / self._scale
        return np.column_stack([states, bend, self._fixed[frames]]).astype(np.float32)

    def slopes(self, states: np.ndarray) -> np.ndarray:
        """Of the breathing weights by the states: (frame, dimension, breathing mode)."""
        slopes = np.tile(np.eye(self.dimensions, self.dimensions + 1, dtype=np.float32), (len(states), 1, 1))
        slopes[:, 0, -1] = (2 * states[:, 0].clip(*_BENT_RANGE) - self._line[0]) / self._scale
        return slopes


def _square(depth: np.ndarray) -> np.ndarray:
    held = depth.clip(*_BENT_RANGE)
    return held * (2 * depth - held)


def _slow_terms(found: SliceStates) -> np.ndarray:
    times, count = found.scan.timing.times, len(found.scan)
    seconds = 0 if times is None else np.ptp(times)
    clock = (
        np.linspace(-1, 1, count) if times is None or not seconds else 2 * (times - times[0]) / seconds - 1
    )
    degree = min(
        max(_SLOW_DEGREE, round(seconds / _LONGEST_SLOW_S)), _MOST_SLOW, found.scan.counts.min() // 6
    )
    return _whitened(np.polynomial.legendre.legvander(clock, degree)[:, 1:])


def _first_states(found: SliceStates, fixed: np.ndarray, chronology: Chronology | None) -> np.ndarray:
    """The alignment's, which may have spent a dimension on creep: (frame, dimension) with unit covariance."""
    aligned = found.alignment.states
    known = np.column_stack([np.ones(len(aligned)), fixed])

    def without_fixed(values: np.ndarray) -> np.ndarray:
        return values - known @ np.linalg.lstsq(known, values, rcond=None)[0]

    left, strengths, _ = np.linalg.svd(without_fixed(aligned), full_matrices=False)
    states = left[:, :2] * strengths[:2]
    states[:, 0] *= np.sign(states[:, 0] @ aligned[:, 0]) or 1
    if chronology and found.scan.counts.min() >= 10:
        speed = chronology.by_frame(np.gradient(states[chronology.order, 0]))
        states = np.column_stack([states, without_fixed(speed)])
    return _whitened(states)


def _whitened(columns: np.ndarray) -> np.ndarray:
    """By Gram and Schmidt, to zero mean and unit covariance."""
    basis, triangle = np.linalg.qr(columns - columns.mean(0))
    return basis * np.where(np.diag(triangle) < 0, -1, 1) * np.sqrt(len(columns))
