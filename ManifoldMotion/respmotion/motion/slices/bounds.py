"""How far a fitted model may be from the truth. The constants were set on simulated scans (docs/motion.md)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from respmotion.motion.slices.coughs import Cough
from respmotion.motion.slices.equations import ModeEquations
from respmotion.motion.slices.reading import Reading
from respmotion.motion.slices.unseen import USUAL_SHIFT_MM
from respmotion.states.finding import SliceStates
from respmotion.values import Grid, SliceScan, separable
from respmotion.values.stack import is_axial

# Of a position's states, with and without others to check them by.
_SCALE_ERROR, _LONE_SCALE_ERROR = 0.025, 0.06
_OFFSETS_LEFT, _UNTIMED_OFFSETS_LEFT = 0.33, 0.65  # of their variance, once the fit has checked them
_LESSER_OFFSET = 0.35  # position by position, in the dimensions other than depth
_SHIFT_ERROR, _ROUGH_SHIFT_ERROR = 0.06, 0.3  # of a shift, with and without all its directions well seen
_SWEPT_ERROR = 0.15  # of its part through the slices, in sweeps
_UNSEEN_SHIFT = 1.5  # its part through the slices, as a share of the rest
_THROUGH_ERROR, _THROUGH_SPACINGS = 0.25, 0.15  # where that part is measured position by position
_GAPPED = 1.25  # spacing over thickness
_ORDINARY_MISFIT, _A_MISFIT, _MOST_SHARE = 4.0, 0.06, 5.0  # the last two in units of the depth's variance
_LEAST_GUESS_MM = 2.0
_USUAL_MM = 5.0  # the deviation of usual breathing
_USUAL_DEPTHS = 0.25  # by which breathing alone sets the log of a position's spread apart from the others'
_GAP_SHARE = 0.15  # of the way from the nearest state that a position did sample
_UNEXPLAINED_MM = 0.28  # what no mode holds even in a well sampled state, such as the pulse
_EVIDENCE_MM3 = 41000.0  # from the structure in a mm^3 to the precision of the modes there
_POOL_MM = 12.0
_SPURIOUS = 0.03  # the share of an edge's evidence that seems to tell how far it slides along itself
_UNSEEN_SHARE = 0.25  # of a mode's size: what it may move along a direction in which nothing can be seen
_BIAS = 0.02
_AXIAL_UNSEEN_SHARE, _AXIAL_BIAS = 0.35, 0.04  # there it is breathing's own direction that is hard to see
_LEAVING_SHARE, _THIN_SLAB_MM = 0.55, 24.0
_SMOOTH = 0.45  # of the first mode's size: nodes that differ by more have a sliding surface between them


def calibrated(reading: Reading, scan: SliceScan) -> np.ndarray:
    """The readings' precisions, scaled in each position by how well the halves of its slices agree."""
    squares = np.einsum("nk,nkl,nl->n", reading.disagreements, reading.precisions, reading.disagreements)
    usual = np.bincount(scan.position_of, squares) / scan.counts / reading.states.shape[1]
    excess = usual[scan.position_of] * reading.misfits.clip(1)
    return reading.precisions / excess.clip(0.05)[:, None, None]


def shift_errors(found: SliceStates) -> np.ndarray:
    """The deviation in mm of each later posture's shift. Across gaps between slices, it is little more than a guess."""
    scan, stack, postures = found.scan, found.scan.stacks[0], found.postures
    shifts_mm = np.linalg.norm(postures.shifts[1:], axis=1)
    if scan.in_turn and found.through_plane and _seen_through(found):
        return np.hypot(_THROUGH_ERROR * shifts_mm, _THROUGH_SPACINGS * stack.grid.spacing[0])
    if postures.unseen.size:
        guessed = (_UNSEEN_SHIFT * shifts_mm).clip(0, USUAL_SHIFT_MM)
        return np.maximum(_ROUGH_SHIFT_ERROR * shifts_mm, guessed)
    gapped = stack.grid.spacing[0] > _GAPPED * found.scan.positions[stack.members[0]].plane.spacing[0]
    through_mm = postures.shifts[1:] @ stack.grid.normal
    return np.hypot((_ROUGH_SHIFT_ERROR if gapped else _SHIFT_ERROR) * shifts_mm, _SWEPT_ERROR * through_mm)


def _seen_through(found: SliceStates) -> bool:
    """Position by position: whether every move fell within one's turn, or else was found through the slices."""
    scan, moves, places = found.scan, found.postures.moves, found.postures.shifts[found.postures.of_frame]
    through_mm = abs((places[moves] - places[moves - 1]) @ scan.stacks[0].grid.normal)
    in_order = abs(np.diff(scan.position_of)).max() == 1
    within = in_order & (scan.position_of[moves - 1] == scan.position_of[moves])
    return bool((within | (through_mm > 1)).all())


def of_hidden_breathing(found: SliceStates) -> float:
    """In mm^2. If nothing gave the depths that a sweep in step hides, the modes cannot say how large they are."""
    return _USUAL_MM**2 * found.alignment.pace.hidden


def of_misfits(misfits: np.ndarray, usable: np.ndarray, size_mm: float) -> np.ndarray:
    """The variance in mm^2 at slices that the model does not explain, as in a cough, which breaks the rhythm too."""
    shares = (_A_MISFIT * (misfits - _ORDINARY_MISFIT)).clip(~usable, _MOST_SHARE)
    return shares * max(size_mm, _LEAST_GUESS_MM) ** 2


def of_coughs(coughs: list[Cough], frames: int) -> np.ndarray:
    """The variance in mm^2, (frame,). Even a slice that fits shows only its own part of a jolt."""
    variances = np.zeros(frames)
    for cough in coughs:
        variances[cough.frames] = _LEAST_GUESS_MM**2
    return variances


def shared_errors(
    states: np.ndarray, offset_variance: np.ndarray, found: SliceStates, checked: bool
) -> np.ndarray:
    """The variance of each frame's state that comes from its position's scale and offset: (frame, dimension).

    checked: whether the rhythm or a trace ties each position to the others
    """
    scan, from_exhale = found.scan, states[:, 0] - np.percentile(states[:, 0], 10)
    scale = _SCALE_ERROR if checked and not found.alignment.pace.unsorted else _LONE_SCALE_ERROR
    if scan.in_turn and not checked:
        spreads = np.array([states[position.frames, 0].std() for position in scan.positions]) + 1e-6
        unusual = (abs(np.log(spreads / np.median(spreads))) - _USUAL_DEPTHS).clip(0, 1)
        scale = np.hypot(scale, unusual / 2)[scan.position_of]
    left = _UNTIMED_OFFSETS_LEFT if scan.timing.slice_times is None else _OFFSETS_LEFT
    variances = np.full(states.shape, _LESSER_OFFSET**2 * (scan.in_turn and not checked))
    offsets = (left if checked else 1) * offset_variance[scan.position_of]
    variances[:, 0] = (scale * from_exhale) ** 2 + offsets
    return variances


def unsampled(motion_mm: np.ndarray, found: SliceStates) -> np.ndarray:
    """The variance in mm^2 that no mode holds, above all from states that positions never sampled: (frame,).

    motion_mm: each frame's state, scaled by the motion of each dimension, (frame, dimension)
    """
    scan, sound = found.scan, found.sound
    gaps = [KDTree(motion_mm[p.frames[sound[p.frames]]]).query(motion_mm)[0] for p in scan.positions]
    if found.through_plane:  # what its two neighbours sampled then counts for a position too
        gaps = ndimage.minimum_filter1d(gaps, 3, axis=0)
    return _GAP_SHARE**2 * found.first.evidence @ np.square(gaps) + _UNEXPLAINED_MM**2


def mode_variances(
    modes: np.ndarray, equations: ModeEquations, sizes: np.ndarray, scan: SliceScan
) -> np.ndarray:
    """For each mode k and node, in mm^2: (mode, *nodes).

        var U_k = tr (c G + I / sigma_k^2)^-1 + (bias |U_k|)^2 + sliding

    G is the images' structure around the node, which is weighed by how well the model fits there. Along a direction
    that it does not show, such as through a lone slice, the error is sigma_k, a share of the mode's `sizes` in mm.
    """
    nodes = equations.nodes
    share, bias = _UNSEEN_SHARE, _BIAS
    if axial := all(map(is_axial, scan.stacks)):
        share, bias = _AXIAL_UNSEEN_SHARE, _AXIAL_BIAS
    around = separable.blurred(equations.structure.reshape(-1, 9).T.reshape(9, *nodes.shape), nodes, _POOL_MM)
    strengths = np.linalg.eigvalsh(around.reshape(3, 3, -1).T)
    seen = (strengths - _SPURIOUS * strengths[:, -1:]).clip(0) * _EVIDENCE_MM3 / nodes.spacing.prod()
    unseen = (share * sizes.clip(0.01))[:, None, None] ** 2
    variances = (1 / (seen + 1 / unseen)).sum(2) + bias**2 * (modes**2).sum(2).T
    variances[0] += _from_sliding(modes[:, 0].T.reshape(3, *nodes.shape), sizes[0]).ravel()
    if axial:
        variances[0] += _from_leaving(scan.stacks[0].grid, sizes[0])
    return variances.reshape(-1, *nodes.shape).astype(np.float32)


def _from_leaving(stack: Grid, size_mm: float) -> float:
    """In mm^2. Tissue breathes right through a thin slab of axial slices, which cannot tell how much further."""
    thickness_mm = stack.shape[0] * stack.spacing[0]
    deviation = _LEAVING_SHARE * max(size_mm, _USUAL_MM) * np.exp(-((thickness_mm / _THIN_SLAB_MM) ** 2))
    return float(deviation**2)


def _from_sliding(mode: np.ndarray, size_mm: float) -> np.ndarray:
    """Nodes blur a sliding surface. One that moves midway between its neighbours may belong to either side.

    In mm^2, (*nodes).
    """
    near = (1, 3, 3, 3)
    most, least = ndimage.maximum_filter(mode, near), ndimage.minimum_filter(mode, near)
    spans = 2 * np.sqrt(((most - mode) * (mode - least)).sum(0))
    return (spans - _SMOOTH * size_mm).clip(0) ** 2
