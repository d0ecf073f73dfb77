"""The fit's way from coarse to fine, which depends on how the scan was taken."""

from typing import NamedTuple

import numpy as np

from respmotion.states.finding import SliceStates
from respmotion.values.stack import is_axial


class Level(NamedTuple):
    pixel_mm: float
    node_mm: float
    alone: int  # steps of the modes alone
    rounds: int  # of states and modes
    across_mm: float = 0  # if given, the reference holds no finer detail across the slices


_LEVELS = (Level(10, 24, 3, 4), Level(5, 16, 2, 8))
# An axial sweep in step with breathing shows its anatomy out of order, since each position keeps to one depth.
# A reference that is too coarse to copy that disorder leaves it to the modes.
_SORTED_ACROSS, _THIN_MM = (2.0, 1.4), 5.0  # times the slices' spacing, which counts as no less than that
_FIELD_OF_VIEW_MM = 200.0  # a smaller one is fitted at levels that are as much finer
_MORE_ROUNDS = (4, 2)  # position by position, where only neighbours set the scale
_MANY_SAMPLES, _FEW_ROUNDS = 70, 3  # with so many at each position, the alignment leaves little to refine


def levels_for(found: SliceStates) -> list[Level]:
    scan, stack = found.scan, found.scan.stacks[0]
    long = not scan.in_turn and np.median(scan.counts) >= _MANY_SAMPLES
    more = (scan.in_turn * is_axial(stack) * _MORE_ROUNDS[0], scan.in_turn * _MORE_ROUNDS[1])
    levels = [own._replace(rounds=_FEW_ROUNDS if long else own.rounds + n) for own, n in zip(_LEVELS, more)]
    if found.alignment.pace.unsorted:
        spacing = max(stack.grid.spacing[0], _THIN_MM)
        levels = [own._replace(across_mm=by * spacing) for own, by in zip(_LEVELS, _SORTED_ACROSS)]
    finer = min(1, np.sqrt(np.prod((stack.grid.spacing * stack.grid.shape)[1:])) / _FIELD_OF_VIEW_MM)
    return [
        level._replace(
            pixel_mm=max(finer * level.pixel_mm, stack.grid.spacing[1:].min()),
            node_mm=max(finer, 0.75) * level.node_mm,
        )
        for level in levels
    ]
