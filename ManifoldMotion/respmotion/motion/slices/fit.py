"""The fit itself: modes, reference and states in turn, from coarse to fine.

    minimise  sum_n sum_x rho(I_n(x) - V(x + sum_k w_nk U_k(x)))  +  prior(U)  +  rhythm(s)

I_n is slice n, V the reference of its stack, U the modes, and w_n the weights that follow from its state s_n.
"""

from dataclasses import dataclass, replace

import numpy as np

from respmotion.motion.slices import bounds
from respmotion.motion.slices.coughs import Cough, coughs_in
from respmotion.motion.slices.equations import Contribution, ModeEquations, contribution_of
from respmotion.motion.slices.levels import Level, levels_for
from respmotion.motion.slices.offsets import in_doubt, offsets_of, unmended_variance
from respmotion.motion.slices.prior import Prior
from respmotion.motion.slices.pulse import pulse_in
from respmotion.motion.slices.reading import Reading, from_rhythm, read_across, read_states
from respmotion.motion.slices.reference import summed_by_entry
from respmotion.motion.slices.scales import evenly_deep, rescaled
from respmotion.motion.slices.sorting import sorting_modes
from respmotion.motion.slices.terms import Terms
from respmotion.motion.slices.unseen import ShiftThrough, shifts_through, with_unseen
from respmotion.motion.slices.views import View, views_of
from respmotion.parallel import each, stream
from respmotion.progress import track
from respmotion.states.finding import SliceStates
from respmotion.states.locking import borne_out
from respmotion.states.measuring import spread_out
from respmotion.values import Grid, SliceScan, Volume, separable
from respmotion.values.motion import MotionModel, Uncertainty
from respmotion.values.stack import is_axial

_SLICES_A_STEP, _FEWEST_A_POSITION = 900, 12
_SETTLING_STEPS = 3
_MENDING_ROUNDS = (2, 7)  # of each level
# Position by position, only neighbours set the scale, and that spreads slowly; most slowly in axial slices.
_MOMENTUM = 0.8
_KEPT = 0.65  # of the alignment's doubt in the offsets: their own equations are too sure
# A pixel's worth against the rhythm, which tells most where other positions' slices come just before and after.
_WORTH_IF_TIED, _WORTH, _WORTH_IN_TURN = 0.015, 0.05, 0.1
_OTHER_STACKS = 3.0  # times that stack's variance, since they are left as they were
_CORRUPT = 3.0  # times the usual misfit


@dataclass(frozen=True)
class SliceFit:
    model: MotionModel  # from each frame to the reference, which is in the scan's mean state
    terms: Terms  # which mode is which
    sizes: np.ndarray  # (mode,): in mm for a unit of weight, in the organs that move most
    lively: np.ndarray  # (point, 3): some nodes in those organs
    corrupt: np.ndarray  # (frame,): slices that the model cannot explain; their states come from the rhythm
    pulse: np.ndarray  # (frame, dimension): what the heartbeat added to the states; the model is without it
    shifts_through: list[ShiftThrough]  # those that were noticed, but could not be measured
    coughs: list[Cough]


def fit_slices(found: SliceStates) -> SliceFit:
    """Starts from the alignment's states."""
    fit = _Fit(found)
    slow, levels = found.scan.in_turn and is_axial(found.scan.stacks[0]), levels_for(found)
    steps = [(level, n) for level in levels for n in range(-level.alone, level.rounds)]
    for level, n in track(steps, "Fitting the 3D motion"):
        if n == -level.alone:
            fit.begin_level(level)
        # At first the reference is each position's mean image, which is in that position's mean state.
        first = level is levels[0] and not level.across_mm
        if first and n == 0:
            fit.settle_reference()
            fit.note_places_across()
        # Positions that share no anatomy cannot correct each other's states.
        if n >= 0 and found.through_plane:
            fit.step_states(momentum=_MOMENTUM * (slow and 0 < n < level.rounds - 1))
        fit.step_modes(about_own_mean=first and n < 0)
        if n in _MENDING_ROUNDS and found.through_plane:
            fit.mend_offsets()
    return fit.finished()


class _Fit:
    def __init__(self, found: SliceStates) -> None:
        self.found, self.scan, self.terms, self.sound = found, found.scan, Terms(found), found.sound
        self.states = self._last_read = self.terms.first_states
        self.trace, chronology = found.trace, self.terms.chronology
        self.tied = self.terms.revisits and chronology is not None and chronology.brisk
        ranges = (float(np.ptp(position.images[0].astype(float))) for position in self.scan.positions)
        self.scale = max(ranges) or 1
        # The prior draws the modes towards these. Towards zero, it would turn a measured shift into creep.
        self.expected_modes = np.zeros((len(self.terms.stiffness), 3), np.float32)
        self.expected_modes[self.terms.shifts] = -found.postures.shifts[1:]
        self.nodes: Grid | None = None
        self.across: list[np.ndarray] = []
        self.mended = 0.0  # the mean square of the offsets that were found in the first stack
        self.offset_variance = unmended_variance(found, self.states)

    def begin_level(self, level: Level) -> None:
        before, self.nodes = self.nodes, _covering(self.scan).coarsened(level.node_mm)
        self.level = level
        if before is None:
            self.modes = np.tile(self.expected_modes, (int(np.prod(self.nodes.shape)), 1, 1))
            if level.across_mm:
                self.modes[:, : self.terms.dimensions] = sorting_modes(self.found, self.terms, self.nodes)
        else:
            finer = separable.apply(separable.between(before, self.nodes), _on(before, self.modes))
            self.modes = np.ascontiguousarray(np.moveaxis(finer.reshape(*finer.shape[:2], -1), -1, 0))
        self.prior = Prior(self.nodes, self.scan)
        self.views = views_of(self.scan, self.found.steadied, self.nodes, level, self.scale)
        self.samples = list(map(self._telling, self.views))
        if self.modes.any():
            self.settle_reference()

    def settle_reference(self) -> None:
        for _ in range(_SETTLING_STEPS):
            self.step_modes(reference_only=True)

    def _telling(self, view: View) -> np.ndarray:
        """The samples that the modes are fitted to. Most of a long scan repeats what they show."""
        usable = np.flatnonzero(self.sound[view.frames])
        most = max(_SLICES_A_STEP // len(self.views), _FEWEST_A_POSITION)
        if len(usable) <= most:
            return usable
        frames = view.frames[usable]
        weights = self.terms.weights(self.states[frames], frames) / self.terms.stiffness**0.25
        return usable[spread_out(weights, 0, most)]

    def step_modes(self, reference_only: bool = False, about_own_mean: bool = False) -> None:
        """The weights are centred, so the reference and the modes hardly interact, and one pass serves both."""
        assert self.nodes
        weights, equations = self.terms.weights(self.states), ModeEquations(self.nodes, self.terms.stiffness)

        def compare(p: int) -> tuple[tuple[int, np.ndarray], Contribution | None]:
            view, samples = self.views[p], self.samples[p]
            own = weights[view.frames[samples]]
            # Only a coarse reference lets the differences between positions speak of motion.
            centred = own if self.level.across_mm else own - own.mean(0)
            if about_own_mean:
                own[:, self.terms.breathing] = centred[:, self.terms.breathing]
            seen = view.compare(self.modes, own, samples)
            pixel_weights, variance = view.weighed(seen.residuals)
            sums = summed_by_entry(seen.entries, seen.residuals, pixel_weights * variance)
            return sums, None if reference_only else contribution_of(view, seen, pixel_weights, centred)

        for view, (sums, contribution) in zip(self.views, stream(compare, range(len(self.views)))):
            view.reference.add(*sums)
            if contribution:
                equations.add(contribution)

        def solve() -> None:
            step = equations.step(self.modes - self.expected_modes, self.prior)
            if not self.terms.revisits:
                step[:, self.terms.shifts] = 0  # the reference could take up any shift
            self.modes += step
            self.equations = equations

        corrections = [self.views[stack.members[0]].reference.correct for stack in self.scan.stacks]
        each(lambda work: work(), corrections if reference_only else [solve, *corrections])

    def mend_offsets(self) -> None:
        assert self.nodes
        stacks = [stack for stack in self.scan.stacks if in_doubt(self.found, stack)]
        for stack in stacks:
            reference, modes = self.views[stack.members[0]].reference, self.modes[:, : self.terms.dimensions]
            offsets = np.zeros((len(self.views), self.terms.dimensions))
            offsets[stack.members], left = offsets_of(
                self.found, stack, self.states, reference, self.nodes, modes
            )
            self.states = self._last_read = self.states + offsets[self.scan.position_of]
            if self.found.in_step:
                if stack is self.scan.stacks[0]:  # the others were taken in between, and err about as it did
                    self.mended += np.mean(offsets[stack.members, 0] ** 2)
                    self.offset_variance[:] = _OTHER_STACKS * self.mended + left.max()
                self.offset_variance[stack.members] = left
            else:
                kept = _KEPT * self.found.offset_variance[stack.members]
                self.offset_variance[stack.members] = np.maximum(left, kept)
        if stacks:
            self.settle_reference()

    def _read(self) -> Reading:
        worth = _WORTH_IF_TIED if self.tied else _WORTH
        if self.scan.in_turn and not is_axial(self.scan.stacks[0]):
            worth = _WORTH_IN_TURN
        found = each(
            lambda view: read_states(view, self.modes, self.terms, self.states[view.frames], worth),
            self.views,
        )
        return Reading(*(self.scan.in_frame_order(list(parts)) for parts in zip(*found)))

    def step_states(self, momentum: float) -> None:
        reading = self._read()
        usable = self.sound | (reading.misfits < _CORRUPT)
        states = np.where(usable[:, None], reading.states, self.states)
        if (self.terms.revisits and not self.found.in_step) or self.trace is not None:
            states = rescaled(states, self.scan, self.sound, self.terms.chronology, self.trace)
        elif self.scan.in_turn:
            states = evenly_deep(states, self.scan, self.sound)
        states = self._with_rhythm(states, reading.precisions * usable[:, None, None], usable)[0]
        deviations = states[self.sound].std(0).clip(0.1)
        states = states / deviations
        self.states, self._last_read = states + momentum * (states - self._last_read), states
        self.modes[:, : len(deviations)] *= deviations[:, None].astype(np.float32)

    def _with_rhythm(
        self, states: np.ndarray, precisions: np.ndarray, usable: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's own reading weighed against what is expected of it, and the covariance of that."""
        if chronology := self.terms.chronology:
            order = chronology.order
            expected, prior = map(chronology.by_frame, from_rhythm(states[order], usable[order]))
        else:
            expected, prior = self.terms.first_states, np.eye(states.shape[1])
        covariances = np.linalg.inv(precisions + prior)
        pulls = precisions @ states[..., None] + prior @ expected[..., None]
        return (covariances @ pulls)[..., 0], covariances

    def note_places_across(self) -> None:
        """Early, before the lesser modes have taken a shift up, and again at the end, with finer pixels."""
        if not self.terms.revisits and self.found.through_plane:
            across = each(
                lambda view: read_across(view, self.modes, self.terms, self.states[view.frames]), self.views
            )
            self.across.append(self.scan.in_frame_order(across))

    def _shifts_through(self, coughs: list[Cough]) -> list[ShiftThrough]:
        """Those that found no posture; the largest in each position."""
        scan, postures = self.scan, self.found.postures
        usable = self.sound & ~np.isin(scan.position_of, scan.position_of[postures.moves])
        for cough in coughs:
            usable[max(cough.frames[0] - 1, 0) : cough.frames[-1] + 2] = False
        spacing_mm = round(float(scan.stacks[0].grid.spacing[0]), 2)
        found = [ShiftThrough(frame, spacing_mm) for frame in postures.unmeasured.tolist()]
        for across in self.across:
            found += shifts_through(scan, across, self.states[:, 0], usable)
        return sorted(
            {scan.position_of[s.frame]: s for s in sorted(found, key=lambda s: s.least_mm)}.values()
        )

    def finished(self) -> SliceFit:
        assert self.nodes
        scan, terms, reading = self.scan, self.terms, self._read()
        usable = self.sound | (reading.misfits < _CORRUPT)
        own = np.where(usable[:, None], reading.states, self.states)
        precisions = bounds.calibrated(reading, scan) * usable[:, None, None]
        covariances = self._with_rhythm(own, precisions, usable)[1]
        # Not sooner, since a state that follows the pulse keeps it out of the others.
        pulse = pulse_in(self.states, scan, self.found.breath_s)
        self.states = self.states - pulse
        checked = self.tied or borne_out(self.trace, self.states)
        shared = bounds.shared_errors(self.states, self.offset_variance, self.found, checked)
        covariances += shared[..., None] * np.eye(terms.dimensions)
        lively = _liveliest(self.modes[:, 0], self.equations.structure)
        sizes = np.sqrt((self.modes[lively] ** 2).sum(2).mean(0))
        slopes, count = terms.slopes(self.states), len(sizes)
        of_weights = np.zeros((len(scan), count, count), np.float32)
        of_weights[:, terms.breathing, terms.breathing] = slopes.swapaxes(1, 2) @ covariances @ slopes
        motion_mm = self.states * sizes[: terms.dimensions]
        of_modes = bounds.mode_variances(self.modes, self.equations, sizes, scan)
        of_modes[terms.shifts] += bounds.shift_errors(self.found)[:, None, None, None] ** 2
        unmodelled = bounds.unsampled(motion_mm, self.found) + bounds.of_hidden_breathing(self.found)
        unmodelled += bounds.of_misfits(reading.misfits, usable, sizes[0])
        breathing = self.modes[lively, : terms.dimensions].swapaxes(0, 1)
        coughs = coughs_in(reading, self.states, breathing, terms.chronology)
        unmodelled += bounds.of_coughs(coughs, len(scan))
        uncertainty = Uncertainty(of_weights, of_modes, unmodelled)
        coarse = self.views[0].reference.volume
        reference = Volume(coarse.voxels * np.float32(self.scale), coarse.grid)
        modes = np.ascontiguousarray(_on(self.nodes, self.modes))
        model = MotionModel(self.nodes, modes, terms.weights(self.states), False, reference, uncertainty)
        self.note_places_across()
        through = self._shifts_through(coughs)
        if not terms.revisits:
            model = with_unseen(model, scan, through, sizes[0])
            sizes = np.pad(sizes, (0, len(model.modes) - count))
        points = self.nodes.points().reshape(-1, 3)[lively].astype(float)
        return SliceFit(model, terms, sizes, points, ~usable, pulse, through, coughs)


def _on(nodes: Grid, modes: np.ndarray) -> np.ndarray:
    """From (node, mode, 3) to (mode, 3, *nodes.shape)."""
    return np.moveaxis(modes, 0, -1).reshape(*modes.shape[1:], *nodes.shape)


def _covering(scan: SliceScan) -> Grid:
    """The first stack's grid, grown to hold the others."""
    first = scan.stacks[0].grid
    corners = np.array(list(np.ndindex(2, 2, 2)))
    grids = [stack.grid for stack in scan.stacks]
    indices = first.to_indices(np.vstack([g.to_points(corners * (np.array(g.shape) - 1)) for g in grids]))
    low, high = indices.min(0).round(), indices.max(0).round()
    return replace(first, shape=tuple(high - low + 1), origin=first.to_points(low))


def _liveliest(first_mode: np.ndarray, structure: np.ndarray, most: int = 64) -> np.ndarray:
    """Some of the nodes that move most, among those whose motion can be seen."""
    evidence = np.einsum("ncc->n", structure)
    seen = np.flatnonzero(evidence >= np.median(evidence[evidence > 0]) if evidence.any() else evidence == 0)
    moving = seen[np.argsort(-np.linalg.norm(first_mode[seen], axis=1))[: len(seen) // 4 + 1]]
    return moving[:: len(moving) // most + 1]
