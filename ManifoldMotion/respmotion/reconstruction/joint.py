from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from scipy.spatial import KDTree

from respmotion.errors import InputError
from respmotion.parallel import each
from respmotion.reconstruction.fitting import fit_position, held_out_errors
from respmotion.reconstruction.position_model import PositionModel, with_one
from respmotion.reconstruction.result import Embedding, Reconstruction
from respmotion.registration.flow import from_exhale_to_inhale
from respmotion.settings.reconstruct import AlignSettings
from respmotion.states.alignment import Alignment, align
from respmotion.states.depth import SliceDepths
from respmotion.states.measuring import Measured, measure
from respmotion.values import SliceScan

MOST_POSITIONS = 300  # the alignment's work grows with their cube
_FLOW_SCALE = 0.5
_LONGEST_STEP_FOR_SPEED_S = 0.5
_CHECKED_POSITIONS = 6
# What an unsampled state, and an error in a position's scale, add to the state's own error.
_GAP_SHARE, _DEPTH_SHARE = 0.4, 0.05
_HALF_CONFIDENT_MM = 1.0
_GUESSED = (
    0.4  # what spoilt a slice, such as a cough, may also have broken the rhythm that its state comes from
)


def reconstruct_jointly(
    scan: SliceScan,
    first: SliceDepths,
    navigator: np.ndarray | None,
    settings: AlignSettings,
) -> Reconstruction:
    if len(scan.positions) > MOST_POSITIONS:
        raise InputError(f"--method joint takes at most {MOST_POSITIONS} slice positions")
    measured = each(measure, scan.positions, "Measuring motion")
    # The trace's slope lets each dimension lead or lag it.
    timed = scan.timing.slice_times is not None
    trace = None if navigator is None else np.column_stack([navigator, np.gradient(navigator) * timed])
    found = align(scan, measured, first, trace, settings.inhale_frame)
    states, dimensions = _with_speed(scan, found.states), found.states.shape[1]

    def fit(p: int) -> PositionModel:
        position = scan.positions[p]
        return fit_position(
            position.images, measured[p], states[position.frames], dimensions, measured[p].sound
        )

    models = each(fit, range(len(measured)), "Modelling positions")
    chosen, gaps = _nearest_slices(scan, measured, models, found.states)
    variance = (
        found.variance
        + _GAP_SHARE**2 * (gaps**2 @ first.evidence)
        + _DEPTH_SHARE**2 * (found.states**2).sum(1)
    )
    acquired_only = settings.acquired_only or len(scan.positions) == 1
    corrupt = ~scan.in_frame_order([m.sound for m in measured])
    own = np.flatnonzero(~corrupt)
    chosen[own, scan.position_of[own]] = scan.sample_of[own]
    return Reconstruction(
        scan,
        "joint",
        chosen,
        from_exhale_to_inhale(found.signal),
        (Embedding(np.arange(len(scan)), found.states),),
        states=states,
        confidence=np.where(corrupt, _GUESSED, 1) / (1 + variance * (found.mm / _HALF_CONFIDENT_MM) ** 2),
        models=() if acquired_only else tuple(models),
        findings={
            "dimensions": dimensions,
            "corrupt_frames": np.flatnonzero(corrupt).tolist(),
            "held_out": _held_out(scan, measured, found, states, first.evidence),
            "polarity": asdict(found.polarity),
        },
    )


def _with_speed(scan: SliceScan, states: np.ndarray) -> np.ndarray:
    """Breathing in and out brightens vessels differently, so its speed is one more column where it is known."""
    times = scan.timing.slice_times
    if times is None or not 0 < np.median(steps := np.diff(times)) < _LONGEST_STEP_FOR_SPEED_S:
        return states
    speed = np.gradient(states[:, 0]) / np.gradient(times).clip(np.median(steps))
    return np.column_stack([states, _FLOW_SCALE * speed / (speed.std() or 1)])


def _nearest_slices(
    scan: SliceScan, measured: Sequence[Measured], models: Sequence[PositionModel], states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each frame and position, the best acquired slice, and how far the nearest one is in state."""

    def nearest(p: int) -> tuple[np.ndarray, np.ndarray]:
        usable = np.flatnonzero(measured[p].sound)
        seen, drive = states[scan.positions[p].frames[usable]], models[p].drive
        # Motion that is not breathing, such as a heartbeat, counts against a slice.
        stray = np.linalg.norm(measured[p].scores[usable] - with_one(seen) @ drive, axis=1) / (
            np.linalg.norm(drive[1]) + 1e-9
        )
        best = KDTree(np.column_stack([seen, stray])).query(np.pad(states, ((0, 0), (0, 1))))[1]
        return usable[best], KDTree(seen).query(states)[0]

    chosen, gaps = zip(*each(nearest, range(len(models))))
    return np.column_stack(chosen), np.column_stack(gaps)


def _held_out(
    scan: SliceScan, measured: Sequence[Measured], found: Alignment, states: np.ndarray, evidence: np.ndarray
) -> dict | None:
    """RMS errors on slices that their position's model has not seen, in the positions that show breathing best."""
    guessed = states if found.expected is None else _with_speed(scan, found.expected)

    def errors(p: int) -> np.ndarray:
        position = scan.positions[p]
        own, others = states[position.frames], guessed[position.frames]
        return held_out_errors(position.images, measured[p], own, others, found.states.shape[1])

    squares = np.concatenate(each(errors, np.argsort(-evidence)[:_CHECKED_POSITIONS], "Checking"))
    if not len(squares):
        return None
    error, unsorted = np.sqrt(squares.mean(0)).tolist()
    return {
        "error": error,
        "unsorted_error": unsorted,
        "slices": len(squares),
        "state_from": "itself" if found.expected is None else "time",
    }
