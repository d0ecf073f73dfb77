"""From a few sweeps to a tracker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from respmotion.errors import InputError
from respmotion.motion.nodes import node_weights
from respmotion.motion.running import RunningFit
from respmotion.registration.modes import ModeReader, softened
from respmotion.settings.track import TrackerSettings
from respmotion.states.continuity import read_by_neighbours
from respmotion.states.depth import SliceDepths, scan_polarity, slice_depths
from respmotion.states.finding import SliceStates, find_states
from respmotion.states.measuring import Measured
from respmotion.states.postures import Postures
from respmotion.states.screening import screen
from respmotion.tracking.aamm import AutoadaptiveModel
from respmotion.tracking.base import Tracker, position_among
from respmotion.tracking.breaths import require_breaths
from respmotion.tracking.forecast import History
from respmotion.tracking.joint import JointTracker, nodes_for
from respmotion.tracking.reading import weights_of
from respmotion.tracking.refining import refine
from respmotion.tracking.views import views_of
from respmotion.values import SliceScan, Timing

FEWEST_SAMPLES = 6
_LASTING = 12  # slices, about a breath
# Over the main mode's. Later dimensions are smaller, so the same springs would flatten them more.
_CONSTANT_STIFFNESS, _LATER_STIFFNESS, _DEEP_STIFFNESS = 10.0, 0.4, 3.0


def calibrate(
    scan: SliceScan, exhale: SliceScan | None = None, settings: TrackerSettings | None = None
) -> Tracker:
    """`exhale` is a breath-hold at the same positions; without it, the scan's own exhale is the reference."""
    settings = settings or TrackerSettings()
    if scan.counts.min() < FEWEST_SAMPLES:
        raise InputError(
            f"the calibration is too short: position {scan.counts.argmin()} has {scan.counts.min()} slices, "
            f"and each needs {FEWEST_SAMPLES}"
        )
    held = None if exhale is None else _matching(scan, exhale)
    first = slice_depths(scan)
    require_breaths(scan, first)
    if settings.method == "aamm":
        return _autoadaptive(scan, first, held, settings)
    return _joint(find_states(scan, None, settings.inhale_frame), held, settings)


def _autoadaptive(
    scan: SliceScan, first: SliceDepths, held: list[np.ndarray] | None, settings: TrackerSettings
) -> Tracker:
    screen(scan, first)
    depths = read_by_neighbours(scan, first.images, first.depths, first.evidence)
    polarity = scan_polarity(scan, first.images, scan.in_frame_order(depths), settings.inhale_frame)
    held = held or [p.images[(polarity.sign * own).argmin()] for p, own in zip(scan.positions, depths)]
    tracker = AutoadaptiveModel.of(
        scan, _one_sweep(scan, held), not settings.no_adaptation, not settings.no_crossing
    )
    tracker.polarity = polarity
    return tracker


def _joint(found: SliceStates, held: list[np.ndarray] | None, settings: TrackerSettings) -> Tracker:
    scan, measured, alignment = found.scan, found.measured, found.alignment
    shallowest = alignment.signal <= np.percentile(alignment.signal, 20)
    states = alignment.states - alignment.states[shallowest].mean(0)
    drives = [_drive(states[position.frames], own) for position, own in zip(scan.positions, measured)]
    if held is None:
        held = [own.motion.images(drive[:1])[0] for own, drive in zip(measured, drives)]
    reference, times = _one_sweep(scan, held), scan.timing.slice_times
    postures, lasting = _lasting(found.postures)
    clock = np.arange(len(scan), dtype=float) if times is None else times
    history = History(clock, states, found.sound & lasting)
    fit = _first_fit(reference, measured, drives, states)
    views = views_of(reference, fit.nodes)
    misfits, shifts = refine(fit, views, scan, history, postures)
    adapt = not settings.no_adaptation
    tracker = JointTracker(reference, fit, history, misfits, times is not None, adapt, views)
    tracker.polarity = alignment.polarity
    tracker.shift.mm = shifts[-1]
    tracker.calibration_shift_mm = float(np.linalg.norm(shifts - shifts[0], axis=1).max())
    return tracker


def _lasting(postures: Postures) -> tuple[Postures, np.ndarray]:
    """With only the postures that were held for a while, and which frames (frame,) are in those.

    A brief one may be a cough, or part of a breath. Its frames are counted to the posture before them.
    """
    lasting = (np.bincount(postures.of_frame) >= _LASTING)[postures.of_frame] | (postures.of_frame == 0)
    before = np.maximum.accumulate(np.where(lasting, np.arange(len(lasting)), lasting.argmax()))
    return replace(postures, of_frame=postures.of_frame[before]), lasting


def _matching(scan: SliceScan, exhale: SliceScan) -> list[np.ndarray]:
    planes, images = [position.plane for position in exhale.positions], []
    for number, position in enumerate(scan.positions):
        if (found := position_among(planes, position.plane)) is None:
            raise InputError(
                f"--exhale has no slice at position {number} ({position.plane.orientation}) of the scan"
            )
        images.append(exhale.positions[found].images.mean(0, dtype=np.float32))
    return images


def _one_sweep(scan: SliceScan, images: Sequence[np.ndarray]) -> SliceScan:
    positions = [
        replace(position, images=image[None].astype(np.float32), frames=np.array([p]))
        for p, (position, image) in enumerate(zip(scan.positions, images))
    ]
    return SliceScan(tuple(positions), Timing("none", "exhale"), scan.modality)


def _drive(states: np.ndarray, measured: Measured) -> np.ndarray:
    """The scores at exhale, and for a unit of each dimension."""
    design = weights_of(states[measured.sound])[:, :-1]
    ridge = np.diag([0] + [0.01] * states.shape[1])
    return np.linalg.solve(design.T @ design + ridge, design.T @ measured.scores[measured.sound])


def _first_fit(
    exhale: SliceScan, measured: Sequence[Measured], drives: Sequence[np.ndarray], states: np.ndarray
) -> RunningFit:
    """From the motion within each plane, as registration found it."""
    later = [_LATER_STIFFNESS] * (states.shape[1] - 1)
    stiffness = np.array([_CONSTANT_STIFFNESS, 1, *later, _DEEP_STIFFNESS])
    fit = RunningFit.still(nodes_for(exhale), stiffness)
    usual = np.mean([own.visibility.mean() for own in measured]) + 1e-20
    for p in exhale.stacks[0].members:
        own, drive, position = measured[p], drives[p].copy(), exhale.positions[p]
        drive[0] -= ModeReader(own.motion)(softened(position.images, position.plane)[0], drive[:1], 6)[0][0]
        weights = node_weights(fit.nodes, own.motion.nodes.points().reshape(-1, 3))
        rows, axes = np.unique(weights.indices), position.plane.directions[1:]
        to_nodes, trust = weights[:, rows].T, 10 * (0.3 + own.visibility.reshape(2, -1) / usual)
        precision = np.einsum("na,ac,ad->ncd", to_nodes @ trust.T, axes, axes)
        for terms, field in zip(np.eye(len(stiffness)), own.motion.fields(drive)):
            fit.add(rows, terms, precision, to_nodes @ (trust * field.reshape(2, -1)).T @ axes)
    fit.sweeps = 1
    fit.solve()
    return fit
