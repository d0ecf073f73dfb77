"""Finding when the patient moved, and how far."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from respmotion.states.anatomy import shares_anatomy
from respmotion.states.crossing import with_later_stacks
from respmotion.states.pauses import PAUSED, while_breathing
from respmotion.states.postures import EXCURSION_FRAMES, EXCURSION_S, Postures
from respmotion.states.stillness import Stillness, stir
from respmotion.states.translation import Picture, misfit, translation
from respmotion.states.turns import shifts_in_turn
from respmotion.values import SliceScan

_LEAST_MM = 1.0  # half of the smallest shift that must not be missed
_LEAST_DRIFT_MM = 1.5
_SHORTEST = 6  # frames; fewer are a jolt, and are left to count as corrupt slices
_WINDOW_FRAMES, _WINDOW_SWEEPS = 40, 2  # either side of a move, whichever is longer
_CLEARLY = 4.0  # times the scatter of one slice's reading, over the root of their number
_INDEPENDENT = 16  # at most: what breathing adds to the readings does not average out
_MOST_MOVES = 30
_EXPLAINED = 0.3  # of the squared difference, by a shift
_NOISE = 0.45  # the squared difference that a true shift leaves, at most
_UPRIGHT, _ORGANS_ALONE = 0.95, 0.35  # a cosine, and the share of the squared difference that is left


def find_postures(scan: SliceScan, views: Sequence[Stillness]) -> tuple[Postures, np.ndarray]:
    """Also says which postures are a shift and little else, (posture,); the others changed the picture too."""
    count = len(scan)
    scan, views, frames = while_breathing(scan, views)
    through = _through(scan)
    moves = _away_from_stack_ends(scan, _moves(scan, views, through))
    unmeasured: list[int] = []
    if scan.in_turn:
        moves, shifts, unmeasured = shifts_in_turn(scan, views, moves)
        explained = np.ones(len(shifts), bool)
    else:
        moves = _without_pauses(scan, views, moves)
        shifts, explained = _in_sweeps(scan, views, moves)
    sources = _without_excursions(scan, moves, shifts)
    shifts, explained = shifts[sources], explained[sources]
    moves, shifts, explained = with_later_stacks(scan, views, moves, shifts, explained)
    lengths = np.diff([0, *frames[moves], count])
    posture_of, leaders = _grouped(shifts, lengths)
    shown = np.vstack([stack.grid.directions[1 - deep :] for stack, deep in zip(scan.stacks, through)])
    strengths, directions = np.linalg.eigh(shown.T @ shown)
    unseen = directions.T[strengths < 0.1]
    shifts = shifts[leaders] - shifts[leaders[0]]
    if not scan.in_turn:
        shifts -= shifts @ unseen.T @ unseen
    return Postures(np.repeat(posture_of, lengths), shifts, unseen, frames[unmeasured]), explained[leaders]


def drift_of(scan: SliceScan, views: Sequence[Stillness], postures: Postures) -> np.ndarray:
    """How far the whole patient has slid, apart from any moves: (frame, 3) in LPS mm, about its mean.

    A parabola in time through the slices' readings. Zero if it is slight, and in a position-by-position scan.
    """
    if scan.in_turn:
        return np.zeros((len(scan), 3))
    elapsed = np.linspace(-1, 1, len(scan))
    scan, views, frames = while_breathing(scan, views)
    elapsed = elapsed.clip(*elapsed[frames[[0, -1]]])  # nothing is known of a pause at either end
    course = np.column_stack([elapsed, elapsed**2])
    course -= course.mean(0)
    columns = np.hstack([course[frames], _readings(scan, views, _through(scan))])
    group_of = scan.position_of * len(postures) + postures.of_frame[frames]
    for own in np.unique(group_of)[:, None] == group_of:
        columns[own] -= columns[own].mean(0)
    slopes = np.linalg.lstsq(columns[:, :2], columns[:, 2:], rcond=None)[0]
    drift, least = course @ slopes, _LEAST_DRIFT_MM
    if len(views) == 1:
        # No other position can put back the breathing that a false drift takes out of the states.
        scatter = np.linalg.norm((columns[:, 2:] - columns[:, :2] @ slopes).std(0))
        least = max(least, _CLEARLY * float(scatter))
    return drift * (np.linalg.norm(np.ptp(drift, axis=0)) >= least)


def _through(scan: SliceScan) -> list[bool]:
    """For each stack, whether neighbours show the same anatomy at the same time, and so a slope across planes."""
    return [not scan.in_turn and shares_anatomy(scan, stack) for stack in scan.stacks]


def _slopes(
    scan: SliceScan, views: Sequence[Stillness], through: Sequence[bool]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each position that has slices: its number, its mean image's slopes and then itself, and their directions."""
    means = {p: view.images.mean(0) for p, view in enumerate(views) if len(view.images)}
    for stack, deep in zip(scan.stacks, through):
        members = [p for p in stack.members if p in means]
        for n, p in enumerate(members):
            grid = views[p].grid
            slopes, directions = [*np.gradient(means[p], *grid.spacing[1:])], [*grid.directions[1:]]
            if deep and len(members) > 1:
                before, after = members[max(n - 1, 0)], members[min(n + 1, len(members) - 1)]
                gap = (views[after].grid.origin - views[before].grid.origin) @ grid.normal
                slopes.append((means[after] - means[before]) / gap)
                directions.append(grid.normal)
            yield p, np.array([*slopes, means[p]], np.float32), np.array(directions)


def _readings(scan: SliceScan, views: Sequence[Stillness], through: Sequence[bool]) -> np.ndarray:
    """Each slice's shift d from its position's mean image M, (frame, 3) in LPS mm, by least squares on

        I - M = -d . grad M + gain M + breathing

    with each pixel in its own deviations. A large shift reads too small, which is enough to tell its moment.
    """
    found = np.zeros((len(scan), 3))
    for p, changes, directions in _slopes(scan, views, through):
        design = views[p].apart_from_breathing(changes)
        normal = (design @ design.T).astype(float)
        # A direction that the picture hardly shows would be read from noise.
        normal += (1e-3 * np.trace(normal[:-1, :-1]) + 1e-12) * np.eye(len(normal))
        probes = np.linalg.solve(normal, design)[:-1] / views[p].deviation.ravel()
        read = views[p].images.reshape(-1, probes.shape[1]) @ probes.T.astype(np.float32)
        found[views[p].frames] = (read.mean(0) - read) @ directions
    return found


def _moves(scan: SliceScan, views: Sequence[Stillness], through: Sequence[bool]) -> list[int]:
    """By binary segmentation: the largest step first, and then each side afresh, until none is left."""
    moves: list[int] = []
    pending = [(0, len(scan))]
    while pending and len(moves) < _MOST_MOVES:
        start, stop = pending.pop(0)
        if stop - start < 2 * _SHORTEST:
            continue
        within = [view.during(start, stop) for view in views]
        if (move := _largest_step(scan, _readings(scan, within, through), start, stop)) is not None:
            moves.append(move)
            pending += [(start, move), (move, stop)]
    return sorted(moves)


def _away_from_stack_ends(scan: SliceScan, moves: Sequence[int]) -> list[int]:
    """Without the moves right beside a stack's start or end, which too few slices show; see `with_later_stacks`."""
    frames = [np.concatenate([scan.positions[p].frames for p in stack.members]) for stack in scan.stacks]
    ends = np.array([(own.min(), own.max() + 1) for own in frames])
    return [move for move in moves if abs(ends - move).min() >= _SHORTEST]


def _largest_step(scan: SliceScan, readings: np.ndarray, start: int, stop: int) -> int | None:
    """The frame at which `readings` step for good, if they do so clearly. A steady drift is no step."""
    frames = [p.frames[(p.frames >= start) & (p.frames < stop)] for p in scan.positions]
    changes = np.concatenate([np.diff(readings[own], axis=0) for own in frames])
    if not len(changes):
        return None
    drift = np.median(changes, axis=0) * (stop - start >= _WINDOW_SWEEPS**2 * len(frames))
    scatter = np.median(np.linalg.norm(changes - drift, axis=1))
    readings = readings - np.outer(scan.sample_of, drift)
    sweep = 1 if scan.in_turn else len(frames)
    window = sweep * max(math.ceil(_WINDOW_FRAMES / sweep), _WINDOW_SWEEPS)
    moments = np.arange(start + _SHORTEST, stop - _SHORTEST + 1)
    spans = np.array([(moments - window).clip(start), moments, (moments + window).clip(None, stop)])
    steps, counts = _steps(frames, readings, spans)
    clear = (steps >= _LEAST_MM) & (steps * np.sqrt(counts.clip(0, _INDEPENDENT)) >= _CLEARLY * scatter)
    if not clear.any():
        return None
    move = _to_the_frame(scan, readings, *spans[:, (clear * steps**2 * counts).argmax()])
    return int(np.clip(move, moments[0], moments[-1]))


def _steps(frames: Sequence[np.ndarray], readings: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each span (start, middle, stop), how far the readings step at its middle, and how many samples say so.

    A position with m samples before and n after counts as m n / (m + n), as in a two-sample test.
    """
    total, counts = np.zeros((spans.shape[1], 3)), np.zeros(spans.shape[1])
    for own in frames:
        sums = np.vstack([np.zeros(3), readings[own].cumsum(0)])
        start, middle, stop = np.searchsorted(own, spans)
        before, after = (middle - start)[:, None], (stop - middle)[:, None]
        both = (before + after).clip(1)
        total += (before * (sums[stop] - sums[middle]) - after * (sums[middle] - sums[start])) / both
        counts += (before * after / both)[:, 0]
    return np.linalg.norm(total, axis=1) / counts.clip(1e-9), counts


def _to_the_frame(scan: SliceScan, readings: np.ndarray, start: int, move: int, stop: int) -> int:
    """The split at which the slices before are most like their position's level before, and likewise after."""
    for _ in range(2):
        later = np.zeros(stop - start)  # how much nearer each slice is to the level after
        for position in scan.positions:
            own = position.frames[(position.frames >= start) & (position.frames < stop)]
            sides = own[own < move], own[own >= move]
            if all(map(len, sides)):
                before, after = (readings[own] - np.median(readings[side], axis=0) for side in sides)
                later[own - start] = np.linalg.norm(before, axis=1) - np.linalg.norm(after, axis=1)
        move = start + 1 + int(later.cumsum().argmin())
    return move


def _without_excursions(scan: SliceScan, moves: Sequence[int], shifts: np.ndarray) -> list[int]:
    """For each stretch, the one whose shift it takes: its own, if it lasts.

    A cough or a very deep breath reads as a move there and a move back. It joins the side that it is more like.
    """
    times, lasts = scan.timing.slice_times, np.ones(len(shifts), bool)
    lasts[1:-1] = np.diff(moves) >= EXCURSION_FRAMES
    if times is not None:
        lasts[1:-1] &= np.diff(times[list(moves)]) >= EXCURSION_S
    lasting = np.flatnonzero(lasts)

    def source(n: int) -> int:
        sides = lasting[lasting <= n][-1], lasting[lasting >= n][0]
        return int(min(sides, key=lambda side: float(np.linalg.norm(shifts[side] - shifts[n]))))

    return list(map(source, range(len(shifts))))


def _without_pauses(scan: SliceScan, views: Sequence[Stillness], moves: Sequence[int]) -> list[int]:
    """A breath held deeper than any other reads as a shift, however briefly. It joins the stretch before it."""
    if not moves:
        return []
    stretches = list(pairwise([0, *moves, len(scan)]))
    stirs = np.full((len(stretches), len(views)), np.nan)
    for (n, stretch), (p, view) in product(enumerate(stretches), enumerate(views)):
        if len(images := view.images[slice(*np.searchsorted(view.frames, stretch))]) >= 3:
            stirs[n, p] = stir(images)
    shares = stirs / (np.nan_to_num(stirs).max(0) + 1e-20)
    paused = [np.isfinite(own).any() and np.nanmedian(own) < PAUSED for own in shares]
    joined = {start or stop for (start, stop), pause in zip(stretches, paused) if pause}
    return [move for move in moves if move not in joined]


def _pictures(scan: SliceScan, views: Sequence[Stillness], start: int, stop: int) -> list[Picture | None]:
    """Of each stack, from those frames."""
    return [Picture.of([views[p].during(start, stop) for p in stack.members]) for stack in scan.stacks]


def shift_between(
    scan: SliceScan, views: Sequence[Stillness], first: tuple[int, int], second: tuple[int, int]
) -> tuple[np.ndarray | None, bool]:
    """From one stretch to another in LPS mm, or None if only organs moved; and whether that explains them."""
    pictures = zip(_pictures(scan, views, *first), _pictures(scan, views, *second), _through(scan))
    if not (shared := [((before, after), deep) for before, after, deep in pictures if before and after]):
        return np.zeros(3), False
    pairs, through = zip(*shared)
    shift = translation(pairs, through)
    left, before = (misfit(pairs, through, own) for own in (shift, np.zeros(3)))
    # A sweep that nearly keeps step slides slowly through the breath, which moves the organs but not the ribs.
    if abs(shift[2]) > _UPRIGHT * np.linalg.norm(shift) and left > max(_ORGANS_ALONE * before, _NOISE):
        return None, False
    return shift, left < (1 - _EXPLAINED) * before


def _in_sweeps(
    scan: SliceScan, views: Sequence[Stillness], moves: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch's shift from the longest one, (stretch, 3), and whether that explains how they differ."""
    stretches = list(pairwise([0, *moves, len(scan)]))
    longest = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    shifts, explained = np.zeros((len(stretches), 3)), np.ones(len(stretches), bool)
    home = stretches.index(longest)
    for way in range(home + 1, len(stretches)), range(home - 1, -1, -1):
        nearer = home  # the last stretch that was long enough to compare with
        for n in way:
            shift, explained[n] = shift_between(scan, views, longest, stretches[n])
            step = shift if nearer == home else shift_between(scan, views, stretches[nearer], stretches[n])[0]
            stayed = shift is None or step is None or np.linalg.norm(step) < _LEAST_MM
            shifts[n] = shifts[nearer] if stayed else shift
            if stretches[n][1] - stretches[n][0] >= _WINDOW_FRAMES:
                nearer = n
    return shifts, explained


def _grouped(shifts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch's posture, numbered by how long they are held, and each posture's longest stretch."""
    leader_of = np.full(len(shifts), -1)
    for n in np.argsort(-lengths, kind="stable"):
        if leader_of[n] < 0:
            leader_of[(leader_of < 0) & (np.linalg.norm(shifts - shifts[n], axis=1) < _LEAST_MM)] = n
    leaders, group_of = np.unique(leader_of, return_inverse=True)
    order = np.argsort(-np.bincount(group_of, lengths), kind="stable")
    return order.argsort()[group_of], leaders[order]
