"""Mending the alignment of a scan whose sweep keeps step with breathing."""

from collections.abc import Sequence

import numpy as np

from respmotion.manifold.maps import Features
from respmotion.manifold.waveform import fit_waveform
from respmotion.states.depth import SliceDepths, scan_polarity
from respmotion.states.neighbours import NeighbourCue
from respmotion.states.pace import UNKNOWN_VARIANCE, about_own_mean, rate_in_step
from respmotion.values import SliceScan

_MOST_BREATHS = 60  # the fit's work grows with their cube, and the offsets are the same throughout
_BETWEEN = 0.15  # the share of breathing's variance that lies between positions, from which they are in step
_FOLLOWS = 0.7  # the share of the variance within positions that a navigator must explain
_CHECKS = 0.8  # and of all the variance, to count as a check
# What the waveform's own variance misses: a share of each offset, and a little more.
_SHARE_MISSED, _LEAST_MISSED = 0.15, 0.08


def mended_offsets(
    scan: SliceScan,
    first: SliceDepths,
    features: Features,
    neighbours: Sequence[NeighbourCue],
    maps: np.ndarray,
    mixture: np.ndarray,
    navigator: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray] | None:
    """New maps, and the variance of each position's offset over that of breathing. None if it is not in step.

    The alignment gets the changes within each position right, but not its mean. That is taken from a waveform
    through all positions, or from a navigator (frame, channel) that the images bear out.

    mixture: of the state's dimensions, that gives the depth of breathing
    """
    unmended, maps = maps, _scaled_alike(scan, features, neighbours, maps, mixture)
    states = features.states(maps)
    depth = states @ mixture
    if navigator is not None and _explained(scan, navigator, depth) > _FOLLOWS:
        trace, variance = navigator, np.zeros(len(maps))
    elif hz := rate_in_step(scan, depth):
        trace, variance = _waveform(scan, first, depth, features.sound, hz)
    else:
        return unmended, np.full(len(maps), UNKNOWN_VARIANCE)
    rows, within = features.sound[: len(trace)], scan.first(len(trace))
    causes, effects = (about_own_mean(within, values[: len(trace)])[rows] for values in (trace, states))
    drive = np.linalg.lstsq(causes, effects, rcond=None)[0]
    missing = trace @ drive - states[: len(trace)]
    maps[:, :, -1] += [missing[members[members < len(trace)]].mean(0) for members in features.members]
    depth = features.states(maps) @ mixture
    offsets = (np.array([depth[members].mean() for members in features.members]) - depth.mean()) / depth.std()
    if offsets.var() < _BETWEEN:
        return None
    return features.standardised(maps), variance + (_SHARE_MISSED * offsets) ** 2 + _LEAST_MISSED**2


def _scaled_alike(
    scan: SliceScan,
    features: Features,
    neighbours: Sequence[NeighbourCue],
    maps: np.ndarray,
    mixture: np.ndarray,
) -> np.ndarray:
    """So that a unit of depth moves each position about as far as its neighbours."""
    depth = about_own_mean(scan, features.states(maps) @ mixture)
    squares = np.array([depth[own] @ depth[own] for own in features.members]) + 1e-12
    slopes = np.array([features.values[own].T @ depth[own] for own in features.members]) / squares[:, None]
    spreads = np.sqrt(squares / features.counts) / depth.std()
    maps = maps.copy()
    for cue in neighbours:
        maps[cue.members, :, :-1] *= cue.scales(slopes, spreads)[:, None, None]
    return maps


def borne_out(trace: np.ndarray | None, states: np.ndarray) -> bool:
    """Whether the trace follows the first of `states` (frame, dimension) well enough to be a check on it."""
    return trace is not None and _explained_share(trace, states[:, 0]) > _CHECKS


def _explained_share(trace: np.ndarray, depth: np.ndarray) -> float:
    """Of the variance of `depth` (frame,), by a mixture of the channels of `trace` (frame, channel)."""
    trace = trace - trace.mean(0)
    return float((trace @ np.linalg.lstsq(trace, depth, rcond=None)[0]).var() / depth.var())


def _explained(scan: SliceScan, trace: np.ndarray, depth: np.ndarray) -> float:
    return _explained_share(about_own_mean(scan, trace), about_own_mean(scan, depth))


def _waveform(
    scan: SliceScan, first: SliceDepths, depth: np.ndarray, sound: np.ndarray, hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Breathing and its slope in the scan's first breaths, (frame, 2), and the variance of its offsets."""
    times = scan.timing.slice_times
    assert times is not None
    polarity = scan_polarity(scan, first.images, depth, None)
    enough = 1 + max(position.frames[sound[position.frames]][:4][-1] for position in scan.positions)
    count = max(int(np.searchsorted(times, times[0] + _MOST_BREATHS / hz)), enough)
    used = np.flatnonzero(sound[:count])
    wave = fit_waveform(
        times[used], polarity.sign * depth[used], scan.position_of[used], hz, bool(polarity.cue)
    )
    breathing = np.interp(times[:count], times[used], wave.breathing)
    return np.column_stack([breathing, np.gradient(breathing)]), wave.variance / breathing.var()
