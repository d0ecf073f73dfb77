"""The breathing state at the instant of every slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from respmotion.manifold.cues import ShapeCue, TimeCue, add_trace
from respmotion.manifold.maps import Costs, Features
from respmotion.progress import track
from respmotion.states.depth import SliceDepths, scan_polarity
from respmotion.states.exhale import Polarity
from respmotion.states.locking import mended_offsets
from respmotion.states.measuring import Measured
from respmotion.states.neighbours import NeighbourCue
from respmotion.states.pace import Pace, looks_in_step, pace_of
from respmotion.states.signal import diaphragm_mixture
from respmotion.states.start import first_states, next_dimension
from respmotion.values import SliceScan
from respmotion.values.stack import is_axial

_ROUNDS, _ROUNDS_FOR_MORE = 12, 4
_MOST_DIMENSIONS = 4
_SAMPLES_A_DIMENSION = 4
_INTERLEAVED_WEIGHT, _SEQUENTIAL_WEIGHT = 1.0, 0.1  # slices of one breath are not independent samples
_PREDICTED, _AGREEING = 0.3, 0.6
_UNTIMED_VARIANCE = 0.01
_AT_REST = 15  # per cent of the time


@dataclass(frozen=True)
class Alignment:
    """Dimensions are in order of how much they change the picture, and scaled by that; the first has unit deviation."""

    states: np.ndarray  # (frame, dimension)
    variance: np.ndarray  # (frame,)
    expected: np.ndarray | None  # the states as the slices before and after predict them
    mm: float  # RMS motion for one unit
    signal: np.ndarray  # (frame,): the diaphragm's descent, on no particular scale
    polarity: Polarity
    pace: Pace


class _Aligner:
    def __init__(
        self,
        scan: SliceScan,
        measured: Sequence[Measured],
        trace: np.ndarray | None,
        nuisance: np.ndarray | None,
    ) -> None:
        values, sound = (
            scan.in_frame_order([getattr(m, name) for m in measured]) for name in ("features", "sound")
        )
        self.features, times = Features(values, scan.position_of, sound, nuisance), scan.timing.slice_times
        self.in_sweeps = not scan.in_turn
        self.neighbours = [NeighbourCue(scan, measured, stack) for stack in range(len(scan.stacks))]
        self.time = TimeCue(self.features, times) if times is not None and len(np.unique(times)) > 8 else None
        interleaved = self.time.interleaved if self.time else np.ones(len(measured), bool)
        self.weights, self.trace = np.where(interleaved, _INTERLEAVED_WEIGHT, _SEQUENTIAL_WEIGHT), trace

    def solved(self, maps: np.ndarray, rounds: int) -> np.ndarray:
        features, shape = self.features, ShapeCue(self.features, self.weights)
        maps = features.standardised(maps)
        for _ in track(range(rounds), "Aligning positions"):
            if self.time:
                self.time.listen(features.states(maps))
                maps = self._turned_to_agree(maps, self.time)
            costs, states = Costs.none(features, maps), features.states(maps)
            if self.time:
                self.time.add_to(costs)
            if self.trace is not None:
                add_trace(costs, states, self.trace, self.weights)
            for cue in self.neighbours:
                cue.add_to(costs, maps)
            shape.add_to(costs, states)
            maps = costs.minimised(maps)
            if self.in_sweeps:
                maps = features.without_nuisance(maps)
        return maps

    def _turned_to_agree(self, maps: np.ndarray, time: TimeCue) -> np.ndarray:
        """Descent cannot turn a map over, since it would pass through one that is flat."""
        states, maps = self.features.states(maps), maps.copy()
        for p in np.flatnonzero(time.interleaved):
            own, expected = (values[self.features.members[p]] for values in (states, time.expected))
            cosines = (own * expected).sum(0) / np.sqrt((own**2).sum(0) * (expected**2).sum(0) + 1e-20)
            maps[p, cosines < -3 / np.sqrt(len(own))] *= -1
        return maps

    def predicted(self, maps: np.ndarray) -> np.ndarray:
        """The share of each dimension that time predicts, less what so many free features would by chance."""
        if not self.time:
            return np.zeros(maps.shape[1])
        self.time.listen(states := self.features.states(maps))
        ranks = np.linalg.matrix_rank(self.features.covariances, hermitian=True)
        return self.time.explained(states) - 1.5 * ranks.sum() / self.features.counts.sum()

    def with_the_dimensions_shown(self, maps: np.ndarray) -> np.ndarray:
        """One more for as long as time bears it out; one fewer if nothing bears out the second."""
        features = self.features
        while (
            self.time
            and self.time.interleaved.any()
            and 1 < maps.shape[1] < min(_MOST_DIMENSIONS, features.counts.min() // 10)
        ):
            more = features.standardised(
                np.concatenate([maps, next_dimension(features, features.states(maps), self.time)], 1)
            )
            if self.predicted(more)[-1] < _PREDICTED / 2:
                break
            more = self.solved(more, _ROUNDS_FOR_MORE)
            if self.predicted(more)[-1] < _PREDICTED:
                break
            maps = more
        unpredicted = maps.shape[1] == 2 and self.predicted(maps)[1] < _PREDICTED
        if unpredicted and self.neighbours[0].agreement(features.loadings(maps))[1] < _AGREEING:
            return self.solved(maps[:, :1], _ROUNDS_FOR_MORE)
        return maps


def align(
    scan: SliceScan,
    measured: Sequence[Measured],
    first: SliceDepths,
    trace: np.ndarray | None,
    inhale_frame: int | None,
    nuisance: np.ndarray,
    zigzags: bool,
) -> Alignment:
    """`trace` is (frame, channel). What follows `nuisance` (frame, column) is kept out of the states.

    zigzags: whether the anatomy says that the sweep keeps step with breathing
    """
    aligner = _Aligner(scan, measured, trace, nuisance)
    features, time = aligner.features, aligner.time
    dimensions = int(np.clip(features.counts.min() // _SAMPLES_A_DIMENSION, 1, 2))
    if len(measured) == 1:
        maps = _largest_motion(features, measured[0], dimensions)
    else:
        maps = aligner.solved(_first_maps(scan, aligner, first, dimensions), _ROUNDS)
        maps = aligner.with_the_dimensions_shown(maps)
    mixture, mended = _depth_mixture(scan, measured, features.loadings(maps), first), None
    if looks_in_step(scan, features.states(maps) @ mixture, zigzags):
        mended = mended_offsets(scan, first, features, aligner.neighbours, maps, mixture, trace)
    maps, offset_variance = mended or (maps, None)
    states = features.states(maps)
    variance = np.where(features.sound[:, None], np.full(states.shape, _UNTIMED_VARIANCE), 1)
    if time:
        time.listen(states)
        states, variance = time.smoothed(states)
    untied = ~_tied_to_the_first_stack(scan, time is not None)
    states[untied, 1:], variance[untied, 1:] = 0, 1
    loadings = features.loadings(maps)
    basis, mm = _by_effect(loadings, measured)
    signal = states @ _depth_mixture(scan, measured, loadings, first)
    polarity = scan_polarity(scan, first.images, signal, inhale_frame)
    signal *= polarity.sign
    pace = pace_of(scan, signal, offset_variance)
    if pace.unsorted and inhale_frame is None:
        polarity = replace(polarity, cue=None)  # the cues need anatomy in order
    if (signal - signal.mean()) @ states @ basis[:, 0] < 0:
        basis[:, 0] *= -1
    expected = time.expected @ basis if time else None
    return Alignment(states @ basis, variance @ (basis**2).sum(1), expected, mm, signal, polarity, pace)


def _depth_mixture(
    scan: SliceScan, measured: Sequence[Measured], loadings: np.ndarray, first: SliceDepths
) -> np.ndarray:
    # In axial slices the largest change is the diaphragm passing through them.
    mixture = diaphragm_mixture(scan, measured, loadings, first.direction)
    return _by_effect(loadings, measured)[0][:, 0] if mixture is None else mixture


def _largest_motion(features: Features, measured: Measured, dimensions: int) -> np.ndarray:
    """Maps for a single position, which has nothing to be aligned with: its principal components of motion."""
    modes = measured.scores.shape[1]
    axes = np.linalg.eigh(features.covariances[0, :modes, :modes])[1][:, ::-1]
    maps = np.zeros((1, dimensions, features.width))
    maps[0, :, :modes] = axes[:, :dimensions].T
    return features.standardised(maps)


def _first_maps(scan: SliceScan, aligner: _Aligner, first: SliceDepths, dimensions: int) -> np.ndarray:
    features = aligner.features
    depths = scan.in_frame_order(list(first.depths))[:, None]
    centred = Features(depths, features.dataset_of, features.sound, features.nuisance).values[:, 0]
    usable = [centred[members] for members in features.members]
    guesses = [
        states
        for cue, stack in zip(aligner.neighbours, scan.stacks)
        for states in first_states(features, cue, usable, first.evidence, dimensions, is_axial(stack))
    ]
    # Equal means would hide breathing that keeps step with the sweep; the rest at exhale is the same everywhere.
    guesses = [own - own[own[:, 0] <= np.percentile(own[:, 0], _AT_REST)].mean(0) for own in guesses]
    return features.maps_for(guesses)


def _tied_to_the_first_stack(scan: SliceScan, timed: bool) -> np.ndarray:
    """Frames. Only time can match anything but depth between stacks."""
    stack_of = np.array([position.stack for position in scan.positions])[scan.position_of]
    beside = np.append(False, stack_of[:-1] == 0) | np.append(stack_of[1:] == 0, False)
    return (stack_of == 0) | (timed & (np.bincount(stack_of, beside) > np.bincount(stack_of) / 4)[stack_of])


def _by_effect(loadings: np.ndarray, measured: Sequence[Measured]) -> tuple[np.ndarray, float]:
    """A basis whose dimensions are in order of their effect on the picture, and the motion in mm of the first."""
    shares = np.array([m.visibility.mean() for m in measured], float) + 1e-20
    effects, axes = np.linalg.eigh(np.einsum("p,pak,pal->kl", shares / shares.sum(), loadings, loadings))
    effects, axes = effects[::-1].clip(1e-12), axes[:, ::-1]
    axes *= np.sign(axes[abs(axes).argmax(0), np.arange(len(axes))])
    return axes * np.sqrt(effects / effects[0]), float(np.sqrt(effects[0]))
