"""A position's states may all rise while the reference around it sinks, and its slices fit as well as before.

In ordinary sweeps the rhythm rules that out. It cannot if the sweep keeps step with breathing, or if each position
is finished in turn. But such offsets leave steps in the reference, where anatomy runs smoothly from slice to slice.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from respmotion.motion.nodes import node_weights
from respmotion.motion.slices.reference import Reference
from respmotion.motion.slices.switches import jump_equations
from respmotion.states.finding import SliceStates
from respmotion.states.locking import borne_out
from respmotion.values import Grid, SliceScan, separable
from respmotion.values.stack import Stack, is_axial

_PIXEL_MM, _POOL_MM = 5.0, 10.0
# Of the slices' spacing: how far anatomy departs from the mean of both neighbours. A sweep in step blurs it too.
_ROUGHNESS, _ROUGHNESS_IN_STEP = 0.03, 0.06
_EVEN_MM = 1.0  # three planes whose spacings differ by more are not compared
_STEPS = 10
_GROWTH = 0.5  # the deviation of a factor on all offsets, which the waveform tells least well
_UNCHECKED = 10.0  # offsets that nothing holds shrink in the fit, to as little as a quarter of the truth
_AXIAL_MISSED = 1.5  # times the variance that the waveform states, in axial slices
_OWN = 0.35  # of the variance that the waveform states, the share that such a factor leaves
_AT_REST = 20  # per cent of the time
# Deviations of the state at exhale. Its depth wanders by one of these, and the other dimensions further.
_WANDER, _LESSER_WANDER = (0.06, 0.12, 0.25, 0.5, 1.0), (0.65, 0.3)
_REST_ERRORS = np.array([0.06, 0.3, 0.3])  # of what a position shows of it
# Axial slices tell that state too roughly. Their offsets have one of these times the usual variance in depth.
_UNSTEADY, _AXIAL_LESSER_VARIANCES = (1, 4, 16, 64), (1.0, 0.3)
_WHOLE_BREATH = 0.035  # the variance of the offset of a position that saw just enough to reach exhale
_MEMORY = 0.85  # the correlation of the state at exhale, from one position to the next

_Equations = tuple[np.ndarray, np.ndarray]


def in_doubt(found: SliceStates, stack: Stack) -> bool:
    """Whether the stack's offsets need mending, and can have it."""
    wanted = found.scan.in_turn or (found.in_step and not is_axial(stack))
    return wanted and stack.even and len(stack.members) > 2


def offsets_of(
    found: SliceStates, stack: Stack, states: np.ndarray, reference: Reference, nodes: Grid, modes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the states of the stack's positions, (member, dimension), and the variance left in depth.

        minimise  steps(d) + jumps(d) + (d - m)' prior^-1 (d - m)

    Position by position and not axial, m is what gives all of them the same state at exhale. Otherwise it is zero.

    states: (frame, dimension)
    modes: of those dimensions, (node, dimension, 3)
    """
    members, dimensions = stack.members, states.shape[1]
    size, priors = len(members) * dimensions, _priors(found, stack, states)
    known, known_side = np.zeros((size, size)), np.zeros(size)
    if found.scan.in_turn and not is_axial(stack):  # axial slices tell each state too roughly
        matrix, right_side = jump_equations(found.scan, states, found.sound)
        known, known_side = matrix[members][:, :, members].reshape(size, size), right_side[members].ravel()
    expected = np.zeros(size)
    if found.scan.in_turn and not is_axial(stack) and not borne_out(found.trace, states):
        rests = _rests(found, stack, states)
        expected = (rests.mean(0) - rests).ravel()
    step_equations, offsets = _steps_in(found, stack, reference, nodes, modes), np.zeros(size)
    for _ in range(_STEPS):
        matrix, right_side = step_equations(offsets.reshape(-1, dimensions))
        matrix, right_side = matrix + known, right_side + matrix @ offsets + known_side
        beyond, left = _likeliest(priors, matrix, right_side - matrix @ expected)
        offsets = expected + beyond
    centring = np.eye(len(members)) - 1 / len(members)  # one offset for all only names another reference
    return offsets.reshape(-1, dimensions), np.diag(centring @ left[::dimensions, ::dimensions] @ centring)


def _rests(found: SliceStates, stack: Stack, states: np.ndarray) -> np.ndarray:
    """Each position's state at exhale, (member, dimension)."""
    frames = (found.scan.positions[p].frames for p in stack.members)
    seen = (states[own[found.sound[own]]] for own in frames)
    return np.array([own[own[:, 0] <= np.percentile(own[:, 0], _AT_REST)].mean(0) for own in seen])


def unmended_variance(found: SliceStates, states: np.ndarray) -> np.ndarray:
    """Of each position's offset in depth, where anatomy has had no say: (position,)."""
    pace = found.alignment.pace
    if pace.unsorted and not pace.hidden and found.through_plane:
        return _AXIAL_MISSED * found.offset_variance  # their steps tell less than the waveform did
    return found.offset_variance + found.in_step * _UNCHECKED * (1 + _growth(found.scan, states)[:, 0] ** 2)


def _growth(scan: SliceScan, states: np.ndarray) -> np.ndarray:
    means = np.array([states[position.frames].mean(0) for position in scan.positions])
    return _GROWTH * (means - means.mean(0))


def _likeliest(priors: list[np.ndarray], matrix: np.ndarray, right_side: np.ndarray) -> _Equations:
    """The solution and its covariance C, under the prior P with the most evidence b' C b - log det(I + P A)."""
    systems = [np.eye(len(matrix)) + prior @ matrix for prior in priors]
    lefts = list(map(np.linalg.solve, systems, priors))
    evidence = [right_side @ left @ right_side for left in lefts] - np.linalg.slogdet(systems)[1]
    left = lefts[evidence.argmax()]
    return left @ right_side, left


def _priors(found: SliceStates, stack: Stack, states: np.ndarray) -> list[np.ndarray]:
    """Covariances that the offsets may have, flattened from (member, dimension)."""
    variance, dimensions = found.offset_variance[stack.members], states.shape[1]
    if found.scan.in_turn:
        memory = linalg.toeplitz(_MEMORY ** np.arange(len(variance)))
        if is_axial(stack):
            variances = ([by * variance.mean(), *_AXIAL_LESSER_VARIANCES][:dimensions] for by in _UNSTEADY)
            return [np.kron(memory, np.diag(own)) for own in variances]
        errors = np.tile(_REST_ERRORS[:dimensions] ** 2, (len(variance), 1))
        errors[:, 0] += (variance - _WHOLE_BREATH).clip(0)
        wanders = (np.array([depth, *_LESSER_WANDER][:dimensions]) for depth in _WANDER)
        return [np.kron(memory, np.diag(wander**2)) + np.diag(errors.ravel()) for wander in wanders]
    growth = _growth(found.scan, states)[stack.members].ravel()
    return [np.outer(growth, growth) + np.kron(np.diag(_OWN * variance), np.diag(np.arange(dimensions) == 0))]


def _steps_in(
    found: SliceStates, stack: Stack, reference: Reference, nodes: Grid, modes: np.ndarray
) -> Callable[[np.ndarray], _Equations]:
    """Gives the Gauss-Newton equations for a change of the offsets d (member, dimension).

        steps(d) = sum_p |V_p(d_p) - (V_p-1(d_p-1) + V_p+1(d_p+1)) / 2|^2

    V_p(d) is the reference in plane p, moved by -d U within that plane.
    """
    grid = stack.grid.coarsened((stack.grid.spacing[0], _PIXEL_MM, _PIXEL_MM))
    # Where the patient shifted through the slices, a position shows another plane of the reference.
    aside = found.postures.shifts[found.postures.of_frame] @ grid.normal
    aside = np.array([aside[found.scan.positions[p].frames].mean() for p in stack.members]) - aside.mean()
    even = abs(np.diff(aside, 2)) < _EVEN_MM
    rest = reference.grid.to_indices(grid.points() - aside[:, None, None, None] * grid.normal)
    at_pixels = node_weights(nodes, grid.points().reshape(-1, 3)) @ modes.reshape(len(modes), -1)
    moves = at_pixels.reshape(*grid.shape, -1, 3) @ np.linalg.inv(reference.grid.steps) * [0, 1, 1]
    curvature = -np.diff(np.eye(grid.shape[0]), 2, axis=0) / 2
    pool = separable.between(grid, grid, _POOL_MM)[1:]
    rough_mm = (_ROUGHNESS_IN_STEP if found.in_step else _ROUGHNESS) * stack.grid.spacing[0]

    def equations(offsets: np.ndarray) -> _Equations:
        moved = rest - np.einsum("pd,pijdc->pijc", offsets, moves)
        images, slopes, _ = reference.read(np.moveaxis(moved, -1, 0).astype(np.float32))
        steps = np.tensordot(curvature, images, 1)
        squares = separable.apply(pool, steps**2)
        weights = 1 / (squares + np.median(squares) + 1e-12)
        slopes = (slopes[:, :-2] + 2 * slopes[:, 1:-1] + slopes[:, 2:]) / 4
        changes = np.einsum("cpij,pijdc->pdij", slopes, moves[1:-1])
        # In mm of visible motion, so that the roughness of anatomy is each plane's error.
        edges = (weights * ((slopes[1:].T / reference.grid.spacing[1:]).T ** 2).sum(0)).sum((1, 2))
        weights *= (even / (edges + 1e-20) / rough_mm**2)[:, None, None]
        effects = np.einsum("pij,pdij,peij->pde", weights, changes, changes)
        matrix = np.einsum("pa,pde,pb->adbe", curvature, effects, curvature, optimize=True)
        right_side = curvature.T @ np.einsum("pij,pdij->pd", weights * steps, changes)
        return matrix.reshape(offsets.size, -1), right_side.ravel()

    return equations
