"""From a few sweeps to a tracker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from respmotion.errors import InputError
from respmotion.parallel import each
from respmotion.progress import track
from respmotion.registration.modes import ModeReader, softened
from respmotion.settings.track import TrackerSettings
from respmotion.states.alignment import align
from respmotion.states.continuity import read_by_neighbours
from respmotion.states.depth import scan_polarity, slice_depths
from respmotion.states.measuring import Measured, measure, spread_out
from respmotion.states.screening import screen
from respmotion.tracking.aamm import AutoadaptiveModel
from respmotion.tracking.base import Tracker, position_among
from respmotion.tracking.breaths import require_breaths
from respmotion.tracking.forecast import History
from respmotion.tracking.joint import JointTracker, nodes_for, terms_of
from respmotion.tracking.model import MotionModel
from respmotion.tracking.views import node_weights
from respmotion.values import SliceScan, Timing

FEWEST_SAMPLES = 6
_TAUGHT = 16  # slices a position
_PASSES = 3
_CONSTANT_STIFFNESS, _DEEP_STIFFNESS = 10.0, 30.0
_KEEP_STATES = 0.01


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
    screen(scan, first)
    if settings.method == "aamm":
        depths = read_by_neighbours(scan, first.images, first.depths, first.evidence)
        polarity = scan_polarity(scan, first.images, scan.in_frame_order(depths), settings.inhale_frame)
        held = held or [p.images[(polarity.sign * own).argmin()] for p, own in zip(scan.positions, depths)]
        theirs = AutoadaptiveModel.of(
            scan, _one_sweep(scan, held), not settings.no_adaptation, not settings.no_crossing
        )
        theirs.polarity = polarity
        return theirs
    measured = each(measure, scan.positions, "Measuring motion")
    found = align(scan, measured, first, None, settings.inhale_frame)
    states = found.states - found.states[found.signal <= np.percentile(found.signal, 20)].mean(0)
    drives = [_drive(states[position.frames], own) for position, own in zip(scan.positions, measured)]
    if held is None:
        held = [own.motion.images(drive[:1])[0] for own, drive in zip(measured, drives)]
    reference = _one_sweep(scan, held)
    times, sound = scan.timing.slice_times, scan.in_frame_order([own.sound for own in measured])
    history = History(np.arange(len(scan), dtype=float) if times is None else times, states, sound)
    model = _first_model(reference, measured, drives, states)
    misfits = np.ones((len(measured), 2))
    tracker = JointTracker(reference, model, history, misfits, times is not None, not settings.no_adaptation)
    tracker.polarity = found.polarity
    _refine(tracker, scan)
    return tracker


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
    design = terms_of(states[measured.sound])[:, :-1]
    ridge = np.diag([0] + [0.01] * states.shape[1])
    return np.linalg.solve(design.T @ design + ridge, design.T @ measured.scores[measured.sound])


def _first_model(
    exhale: SliceScan, measured: Sequence[Measured], drives: Sequence[np.ndarray], states: np.ndarray
) -> MotionModel:
    """From the motion within each plane, as registration found it."""
    stiffness = np.array([_CONSTANT_STIFFNESS, *[1] * states.shape[1], _DEEP_STIFFNESS])
    model = MotionModel.still(nodes_for(exhale), stiffness)
    usual = np.mean([own.visibility.mean() for own in measured]) + 1e-20
    for p in exhale.stacks[0].members:
        own, drive, position = measured[p], drives[p].copy(), exhale.positions[p]
        drive[0] -= ModeReader(own.motion)(softened(position.images, position.plane)[0], drive[:1], 6)[0][0]
        weights = node_weights(model.nodes, own.motion.nodes.points().reshape(-1, 3))
        rows, axes = np.unique(weights.indices), position.plane.directions[1:]
        to_nodes, trust = weights[:, rows].T, 10 * (0.3 + own.visibility.reshape(2, -1) / usual)
        precision = np.einsum("na,ac,ad->ncd", to_nodes @ trust.T, axes, axes)
        for terms, field in zip(np.eye(len(stiffness)), own.motion.fields(drive)):
            model.add(rows, terms, precision, to_nodes @ (trust * field.reshape(2, -1)).T @ axes)
    model.sweeps = 1
    model.solve()
    return model


def _refine(tracker: JointTracker, scan: SliceScan) -> None:
    """Compares the slices with the moved exhale images themselves, which also shows motion through the plane."""
    states, sound = tracker.history.states, tracker.history.sound
    for _ in track(range(_PASSES), "Fitting the 3D motion"):
        tracker.model.forget()
        for p, position in enumerate(scan.positions):
            usable = np.flatnonzero(sound[position.frames])
            samples = usable[spread_out(states[position.frames[usable]], 0, _TAUGHT)]
            # A crossing slice is tied to the others more firmly by the model than by the alignment.
            doubt = np.full(states.shape[1], 1 if position.stack else _KEEP_STATES)
            readings = [
                tracker.read(
                    p,
                    position.images[n].astype(np.float32),
                    states[position.frames[n]],
                    doubt,
                    bool(position.stack),
                )
                for n in samples
            ]
            for reading in readings:
                tracker.learn(p, reading.state, reading.comparison, reading.weights)
            depths, misfits = np.array([(abs(r.state[0]), r.misfit) for r in readings]).T
            slope = max(
                np.polyfit(depths, misfits, 1)[0] if np.ptp(depths) > 0.1 else 0, 0.15 * np.median(misfits)
            )
            tracker.misfits[p] = max(np.median(misfits - slope * depths), 0.5 * misfits.min()), slope
        tracker.model.solve()
