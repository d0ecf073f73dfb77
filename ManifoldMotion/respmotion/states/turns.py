"""Shifts of the patient in a position-by-position scan, which only the next position can show."""

from collections.abc import Sequence

import numpy as np

from respmotion.states.anatomy import shares_anatomy
from respmotion.states.stillness import Stillness
from respmotion.states.translation import Picture, misfit, translation
from respmotion.values import SliceScan

# The anatomy changes too, and abruptly so at the heart and the spine.
_LEAST_IN_TURN_MM, _MOST_IN_TURN_MM = 2.0, 30.0
_EXPLAINED_IN_TURN = 0.45
_UNLIKE = 4.0  # times the usual misfit of neighbours; a true shift leaves them as alike as any
_GAINED = 2.0  # times that, by undoing it; slanting ribs gain less


def shifts_in_turn(
    scan: SliceScan, views: Sequence[Stillness], within: Sequence[int]
) -> tuple[list[int], np.ndarray]:
    """The moves of a position-by-position scan, given those `within` a position, and each stretch's shift."""
    turns = (np.flatnonzero(np.diff(scan.position_of)) + 1).tolist()
    continuous = [shares_anatomy(scan, stack) for stack in scan.stacks]
    cuts, pairs = sorted({*within, *turns}), {}
    for start, cut, stop in zip([0, *cuts], cuts, [*cuts[1:], len(scan)]):
        p, q = scan.position_of[cut - 1 : cut + 1]
        first, second = Picture.of([views[p].during(start, cut)]), Picture.of([views[q].during(cut, stop)])
        alike = scan.positions[p].stack == scan.positions[q].stack and continuous[scan.positions[p].stack]
        if first and second and (p == q or alike):
            pairs[cut] = [(first, second)]
    steps = {cut: translation(pair, [False]) for cut, pair in pairs.items()}
    for cut in set(steps).difference(turns):
        # Two parts of one breath differ too, but not by a shift.
        if misfit(pairs[cut], [False], steps[cut]) > (1 - _EXPLAINED_IN_TURN) * misfit(
            pairs[cut], [False], np.zeros(3)
        ):
            del steps[cut]
    turns = [turn for turn in turns if turn in steps]
    apparent = np.array([steps.pop(turn) for turn in turns])
    misfits = [misfit(pairs[turn], [False], step) for turn, step in zip(turns, apparent)]
    for turn, step, jump, left in zip(turns, apparent, _jumps(apparent), misfits):
        if jump.any() and left < _UNLIKE * np.median(misfits):
            # Unlike pairs nearby can make an ordinary step look like a jump, so no step at all is tried too.
            without = min(misfit(pairs[turn], [False], shift) for shift in (step - jump, np.zeros(3)))
            if left < min((1 - _EXPLAINED_IN_TURN) * without, without - _GAINED * np.median(misfits)):
                steps[turn] = jump
    moves = sorted(
        cut for cut in steps if _LEAST_IN_TURN_MM <= np.linalg.norm(steps[cut]) <= _MOST_IN_TURN_MM
    )
    return moves, np.cumsum([np.zeros(3), *(steps[move] for move in moves)], axis=0)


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
        if sizes[largest := sizes.argmax()] < _LEAST_IN_TURN_MM:
            break
        jumps[largest] += (to_last + to_next)[largest] / 2
    return jumps
