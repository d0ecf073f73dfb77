"""Shifts of the patient in a position-by-position scan, which never comes back to a position."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np

from respmotion.states.across import fell_back, is_fleeting, leapt, shift_across
from respmotion.states.anatomy import shares_anatomy
from respmotion.states.breaks import break_in, cough_beside
from respmotion.states.postures import EXCURSION_FRAMES
from respmotion.states.stillness import Stillness
from respmotion.states.translation import Picture, misfit, translation
from respmotion.values import SliceScan

# The anatomy changes too, and abruptly so at the heart and the spine.
_LEAST_MM, _MOST_MM = 2.0, 30.0
_LONGEST_STEP = 2  # positions, as in an interleaved order
_EXPLAINED = 0.45  # of the squared difference, by a shift
# Images on either side of a shift. Without both neighbours, fewer than the last cannot be told from a cough.
_BRIEF, _FEWEST_UNTESTED = 8, 6
_FEWEST_LEFT = 4  # images of a turn, once a cough is left out
_UNLIKE = 4.0  # times the usual misfit of neighbours; a true shift leaves them as alike as any
_GAINED = 2.0  # times that, by undoing it; slanting ribs gain less


class _Turn(NamedTuple):
    """One position's images, between those of its neighbours that were taken just before and after."""

    start: int  # the frame at which it begins
    earlier: Stillness | None
    view: Stillness
    later: Stillness | None
    cuts: list[int]  # frames at which the patient may have moved
    lasting: int | None  # the one of them after which no image is like any before


def shifts_in_turn(
    scan: SliceScan, views: Sequence[Stillness], within: Sequence[int]
) -> tuple[list[int], np.ndarray, list[int]]:
    """The moves of a position-by-position scan, each stretch's shift, and moves that are too large to measure.

    within: frames at which a position's images seem to shift in their plane
    """
    turns = (np.flatnonzero(np.diff(scan.position_of)) + 1).tolist()
    joined = _between_neighbours(scan, np.array(turns))
    found = _turns_of(scan, views, within, joined)
    # A cough jolts the patient, so only the calm images before and after it tell whether they stayed there.
    if coughs := _coughing(found):
        views = [view.without(coughs) for view in views]
        found = [
            calm if turn.cuts else calm._replace(cuts=[], lasting=None)
            for turn, calm in zip(found, _turns_of(scan, views, within, joined))
        ]
    # A cough that spans a change of position breaks both. A mere suspect must be nearer to explain a break.
    breaks, suspects = [turn.lasting for turn in found if turn.lasting], [*chain(*(t.cuts for t in found))]

    def alone(cut: int) -> bool:
        def reach(other: int) -> int:
            return _BRIEF if cut in breaks and other not in breaks else EXCURSION_FRAMES

        return not any(0 < abs(cut - other) < reach(other) for other in suspects)

    steps: dict[int, np.ndarray] = {}
    for turn in found:
        steps |= _shifts_during(turn._replace(cuts=list(filter(alone, turn.cuts))))
    for frame, pictures in _around_turns(found, list(steps)):
        if fell_back(*pictures):
            steps[frame] = shift_across(*pictures)
    steps = _along_at_turns(scan, views, sorted({*steps, *turns}), joined) | steps
    for frame, pictures in _around_turns(found, list(steps)):
        if scan.stacks[scan.positions[scan.position_of[frame]].stack].even and leapt(*pictures):
            steps[frame] = np.full(3, np.nan)
    unmeasured = sorted(cut for cut in steps if np.isnan(steps[cut]).any())
    moves = sorted(cut for cut in steps if _LEAST_MM <= np.linalg.norm(steps[cut]) <= _MOST_MM)
    return moves, np.cumsum([np.zeros(3), *(steps[move] for move in moves)], axis=0), unmeasured


def _turns_of(
    scan: SliceScan, views: Sequence[Stillness], within: Sequence[int], joined: Sequence[int]
) -> list[_Turn]:
    found = []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(scan.position_of)) + 1).tolist(), len(scan)]):
        view = views[scan.position_of[start]].during(start, stop)
        earlier = views[scan.position_of[start - 1]] if start in joined else None
        later = views[scan.position_of[stop]] if stop in joined else None
        lasting = break_in(view, (earlier, later))
        samples = np.unique(np.searchsorted(view.frames, within))
        cuts = view.frames[samples[(samples > 0) & (samples < len(view.frames))]].tolist()
        if lasting:
            cuts = sorted([lasting, *(cut for cut in cuts if abs(cut - lasting) >= EXCURSION_FRAMES)])
        found.append(_Turn(start, earlier, view, later, cuts, lasting))
    return found


def _coughing(turns: Sequence[_Turn]) -> list[int]:
    """The frames of coughs beside the cuts, in the turns that can spare them."""
    frames = [frame for turn in turns for cut in turn.cuts for frame in cough_beside(turn.view, cut)]
    parts = ((turn.view.frames, np.isin(turn.view.frames, frames)) for turn in turns)
    return [frame for own, hit in parts if (~hit).sum() >= _FEWEST_LEFT for frame in own[hit].tolist()]


def _between_neighbours(scan: SliceScan, turns: np.ndarray) -> list[int]:
    """The changes of position that take the stack's usual step, as one that begins a second pass does not."""
    before, after, found = scan.position_of[turns - 1], scan.position_of[turns], []
    for stack in scan.stacks:
        own = np.isin(before, stack.members) & np.isin(after, stack.members)
        if own.any() and shares_anatomy(scan, stack):
            usual = mode((after - before)[own].tolist())
            found += turns[own & (after - before == usual) & (abs(usual) <= _LONGEST_STEP)].tolist()
    return found


def _shifts_during(turn: _Turn) -> dict[int, np.ndarray]:
    """At those of its cuts that are shifts; NaN where one cannot be measured."""
    if not turn.cuts:
        return {}
    parts = [turn.view.during(*ends) for ends in pairwise([0, *turn.cuts, turn.view.frames[-1] + 1])]
    earlier, later = (Picture.of([other]) if other else None for other in (turn.earlier, turn.later))
    found = {}
    for cut, both in zip(turn.cuts, pairwise(parts)):
        first, second = (Picture.of([part]) for part in both)
        assert first and second
        fewest = min(len(part.frames) for part in both)
        fleeting = fewest < _FEWEST_UNTESTED
        if earlier and later and fewest < EXCURSION_FRAMES:
            fleeting = is_fleeting(earlier, first, second, later, brief=fewest < _BRIEF)
        if fleeting:
            continue
        shift = translation(pair := [(first, second)], [False])
        # Two parts of one breath differ too, but not by a shift.
        explained = misfit(pair, [False], shift) <= (1 - _EXPLAINED) * misfit(pair, [False], np.zeros(3))
        if (earlier or later) and (explained or cut == turn.lasting):
            found[cut] = shift_across(earlier, first, second, later)
        elif explained:
            found[cut] = shift
    return found


def _around_turns(turns: Sequence[_Turn], known: Sequence[int]) -> Iterator[tuple[int, list[Picture]]]:
    """Each change of position that is away from the `known` moves, with the two positions on either side."""
    for last, next_ in pairwise(turns):
        views = last.earlier, last.view, next_.earlier and next_.view, next_.later
        pictures = [picture for view in views if view and (picture := Picture.of([view]))]
        frames = np.concatenate([view.frames for view in views if view])
        if len(pictures) == len(views) and not any(frames[0] <= move <= frames[-1] for move in known):
            yield next_.start, pictures


def _along_at_turns(
    scan: SliceScan, views: Sequence[Stillness], cuts: Sequence[int], joined: Sequence[int]
) -> dict[int, np.ndarray]:
    """Shifts within the plane at those `cuts` that have `joined` two neighbours."""
    pairs = {}
    for start, cut, stop in zip([0, *cuts], cuts, [*cuts[1:], len(scan)]):
        if cut in joined:
            p, q = scan.position_of[cut - 1 : cut + 1]
            first = Picture.of([views[p].during(start, cut)])
            second = Picture.of([views[q].during(cut, stop)])
            if first and second:
                pairs[cut] = [(first, second)]
    apparent = np.array([translation(pair, [False]) for pair in pairs.values()])
    misfits = [misfit(pair, [False], step) for pair, step in zip(pairs.values(), apparent)]
    found = {}
    for turn, step, jump, left in zip(pairs, apparent, _jumps(apparent), misfits):
        if jump.any() and left < _UNLIKE * np.median(misfits):
            # Unlike pairs nearby can make an ordinary step look like a jump, so no step at all is tried too.
            without = min(misfit(pairs[turn], [False], shift) for shift in (step - jump, np.zeros(3)))
            if left < min((1 - _EXPLAINED) * without, without - _GAINED * np.median(misfits)):
                found[turn] = jump
    return found


def _jumps(steps: np.ndarray) -> np.ndarray:
    """Of the apparent shifts from each position to the next, (pair, 3), what the patient added; mostly zero.

    Anatomy that runs obliquely looks like a shift too, but like much the same one in the pairs on either side.
    """
    jumps = np.zeros_like(steps)
    for _ in range(len(steps) - 2):
        rest = steps - jumps
        beside = np.pad(rest, ((1, 1), (0, 0)), "reflect")
        to_last, to_next = rest - beside[:-2], rest - beside[2:]
        sizes = np.sqrt((to_last * to_next).sum(1).clip(0))
        # An end has one neighbour only, and it may be that one which jumped.
        for end, further in ((0, 2), (-1, -3)):
            sizes[end] = min(sizes[end], np.linalg.norm(rest[end] - rest[further])) / 2
        if sizes[largest := sizes.argmax()] < _LEAST_MM:
            break
        jumps[largest] += (to_last + to_next)[largest] / 2
    return jumps
