"""The default method: states from the alignment, refined by one 3D model, and a model of each position's image."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy.spatial import KDTree

from respmotion.errors import InputError
from respmotion.manifold.cues import TimeCue
from respmotion.manifold.maps import Features
from respmotion.motion.slices.disturbances import disturbances
from respmotion.motion.slices.fit import SliceFit, fit_slices
from respmotion.motion.slices.unseen import usual_creep_mm
from respmotion.parallel import each
from respmotion.reconstruction.fitting import fit_position, held_out_errors
from respmotion.reconstruction.position_model import PositionModel, with_one
from respmotion.reconstruction.result import Embedding, Reconstruction
from respmotion.registration.flow import from_exhale_to_inhale
from respmotion.settings.reconstruct import AlignSettings
from respmotion.states.continuity import opposed_positions
from respmotion.states.exhale import Polarity
from respmotion.states.finding import SliceStates, find_states
from respmotion.states.measuring import Measured
from respmotion.values import SliceScan
from respmotion.values.motion import confidence_of
from respmotion.values.stack import is_axial

MOST_POSITIONS = 300  # the alignment's work grows with their cube
_FLOW_SCALE = 0.5
_LONGEST_STEP_FOR_SPEED_S = 0.5
_CHECKED_POSITIONS = 6
_CLEAR_DESCENT_MM, _DESCENT = 1.0, "the organs' descent"
_SHARED_LAG = 0.8  # position by position: the share of one's reading of the lag that holds for the others


def reconstruct_jointly(
    scan: SliceScan, navigator: np.ndarray | None, settings: AlignSettings
) -> Reconstruction:
    found = states_of(scan, navigator, settings.inhale_frame)
    fit = fit_slices(found)
    scan, measured, first = found.steadied, found.measured, found.first
    breathing, lasting = _coordinates(found, fit)
    driving = np.hstack([breathing, lasting])
    states = _with_speed(scan, driving)
    # A position's model learns the heartbeat with the states that show it, and then leaves it out.
    as_seen = states.copy()
    if found.through_plane:
        free = fit.terms.dimensions
        as_seen[:, :free] += fit.pulse * fit.sizes[:free] / (fit.sizes[0] or 1)

    def model_position(p: int) -> PositionModel:
        position = scan.positions[p]
        return fit_position(
            position.images, measured[p], as_seen[position.frames], driving.shape[1], measured[p].sound
        )

    models = each(model_position, range(len(measured)), "Modelling positions")
    chosen = _nearest_slices(scan, measured, models, driving)
    own = np.flatnonzero(found.sound)
    chosen[own, scan.position_of[own]] = scan.sample_of[own]
    # The alignment knows which mixture of the states is the diaphragm's descent, and which end is inhale.
    design = with_one(driving)
    aligned, polarity = found.alignment.signal, found.alignment.polarity
    descent = _axial_descent(found, fit) if settings.inhale_frame is None else 0
    if descent < -_CLEAR_DESCENT_MM:
        aligned, ends = -aligned, (polarity.inhale_frame, polarity.exhale_frame)
        polarity = Polarity(-polarity.sign, _DESCENT, *ends)
    elif descent > _CLEAR_DESCENT_MM and polarity.cue is None:
        polarity = replace(polarity, cue=_DESCENT)
    mixture = np.linalg.lstsq(design[own], aligned[own], rcond=None)[0]
    if scan.in_turn and found.through_plane:
        states[:, 2 : breathing.shape[1]] *= _SHARED_LAG
    signal = from_exhale_to_inhale(
        breathing @ mixture[1 : 1 + breathing.shape[1]] if found.through_plane else aligned
    )
    bound = fit.model.frame_bounds(fit.lively)
    return Reconstruction(
        found.scan,
        "joint",
        chosen,
        signal,
        (Embedding(np.arange(len(scan)), breathing),),
        states=states,
        confidence=confidence_of(bound),
        models=() if settings.acquired_only or len(measured) == 1 else tuple(models),
        findings={
            "dimensions": breathing.shape[1],
            "corrupt_frames": np.flatnonzero(fit.corrupt).tolist(),
            "held_out": _held_out(found, breathing, lasting),
            "polarity": asdict(polarity),
            "opposed_positions": opposed_positions(scan, first.images, first.depths, first.evidence, signal),
            "pace": {"sweep_s": found.sweep_s, "breath_s": found.breath_s, "in_step": found.in_step},
            "unseen_shifts": found.postures.unseen.round(3).tolist(),
            "shifts_through": [shift._asdict() for shift in fit.shifts_through],
            "assumed_creep_mm": None if fit.terms.revisits else round(usual_creep_mm(scan), 2),
            "changed_at_frame": found.changed_at,
            "brightness_range": [round(float(end(found.gains)), 3) for end in (np.min, np.max)],
            **disturbances(fit, found.postures),
        },
        motion=fit.model,
        bound_mm=bound,
        postures=found.postures,
    )


def states_of(
    scan: SliceScan, navigator: np.ndarray | None = None, inhale_frame: int | None = None
) -> SliceStates:
    if min(min(p.plane.shape[1:]) for p in scan.positions) < 4:
        raise InputError("measuring motion needs slices of at least 4 pixels a side")
    if len(scan.positions) > MOST_POSITIONS:
        raise InputError(f"measuring motion takes at most {MOST_POSITIONS} slice positions")
    return find_states(scan, navigator, inhale_frame)


def _coordinates(found: SliceStates, fit: SliceFit) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's breathing, and what else moves it: (frame, dimension) twice, scaled by how far they move."""
    weights, terms = fit.model.weights.astype(float), fit.terms
    postures = weights[:, terms.shifts]
    scaled = weights * fit.sizes / (fit.sizes[0] or 1)
    if not found.through_plane:
        return found.alignment.states, np.hstack([scaled[:, terms.slow], postures])
    breathing, bend_and_creep = scaled[:, : terms.dimensions], scaled[:, terms.dimensions : terms.slow.stop]
    if found.alignment.expected is not None and terms.revisits and not found.in_step:
        # In timed sweeps the alignment is about as good, from finer pixels, and errs in other ways.
        design = with_one(np.hstack([found.alignment.states, weights[:, terms.slow.start :]]))
        breathing = (breathing + design @ np.linalg.lstsq(design, breathing, rcond=None)[0]) / 2
    return breathing, np.hstack([bend_and_creep, postures])


def _axial_descent(found: SliceStates, fit: SliceFit) -> float:
    """Of the organs in mm, for one deviation of the alignment's signal. Axial slices need the 3D motion to show it."""
    if not (found.through_plane and found.scan.stacks[0].grid.oriented and is_axial(found.scan.stacks[0])):
        return 0
    # A mode points from the frame back to the reference: towards the head, if the organs have descended.
    breathing, signal = fit.terms.breathing, found.alignment.signal
    descent = fit.model.weights[:, breathing] @ fit.model.modes_at(fit.lively)[breathing, :, 2].mean(1)
    return float(np.cov(descent, signal)[0, 1] / (signal.std() or 1))


def _with_speed(scan: SliceScan, states: np.ndarray) -> np.ndarray:
    """Breathing in and out brightens vessels differently, so its speed is one more column where it is known."""
    times = scan.timing.slice_times
    if times is None or not 0 < np.median(steps := np.diff(times)) < _LONGEST_STEP_FOR_SPEED_S:
        return states
    speed = np.gradient(states[:, 0]) / np.gradient(times).clip(np.median(steps))
    return np.column_stack([states, _FLOW_SCALE * speed / (speed.std() or 1)])


def _nearest_slices(
    scan: SliceScan, measured: Sequence[Measured], models: Sequence[PositionModel], states: np.ndarray
) -> np.ndarray:
    """For each frame and position, the best acquired slice."""

    def nearest(p: int) -> np.ndarray:
        usable = np.flatnonzero(measured[p].sound)
        seen, drive = states[scan.positions[p].frames[usable]], models[p].drive
        # Motion that is not breathing, such as a heartbeat, counts against a slice.
        stray = np.linalg.norm(measured[p].scores[usable] - with_one(seen) @ drive, axis=1) / (
            np.linalg.norm(drive[1]) + 1e-9
        )
        best = KDTree(np.column_stack([seen, stray])).query(np.pad(states, ((0, 0), (0, 1))))[1]
        return usable[best]

    return np.column_stack(each(nearest, range(len(models))))


def _held_out(found: SliceStates, breathing: np.ndarray, lasting: np.ndarray) -> dict | None:
    """RMS errors on slices that their position's model has not seen, in the positions that show breathing best."""
    scan, measured, expected = found.steadied, found.measured, breathing
    if found.alignment.expected is not None:
        deviations = breathing.std(0) + 1e-9
        time = TimeCue(
            Features(breathing, scan.position_of, found.sound), np.asarray(scan.timing.slice_times)
        )
        time.listen(breathing / deviations)
        expected = time.expected * deviations
    states, guessed = (_with_speed(scan, np.hstack([own, lasting])) for own in (breathing, expected))
    dimensions, evidence = breathing.shape[1] + lasting.shape[1], found.first.evidence

    def errors(p: int) -> np.ndarray:
        position = scan.positions[p]
        own, others = states[position.frames], guessed[position.frames]
        return held_out_errors(position.images, measured[p], own, others, dimensions)

    squares = np.concatenate(each(errors, np.argsort(-evidence)[:_CHECKED_POSITIONS], "Checking"))
    if not len(squares):
        return None
    error, unsorted = np.sqrt(squares.mean(0)).tolist()
    return {
        "error": error,
        "unsorted_error": unsorted,
        "slices": len(squares),
        "state_from": "itself" if found.alignment.expected is None else "time",
    }
