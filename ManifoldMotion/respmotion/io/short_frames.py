"""Frames that lack some of the slices that the others have, as a 4D CT's phases often do at the ends of the scan.

Left as it is, such a frame would crop any result that is built on its grid.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.slices import LooseSlice

_SAME_PLACE_MM = 0.1
_MOST_MISSING = 1 / 3  # past this, a frame would show another frame's breathing more than its own
_COMPARED_SLICES = 3

type Frames = Sequence[Sequence[LooseSlice]]


def completed(frames: Frames, where: Path) -> tuple[Frames, list[str]]:
    """Each frame's slices along their normal, and notes.

    A gap is filled from the frame that looks most alike beside it. Frames that lie on different grids are left alone.
    """
    table = _by_place(frames)
    if table is None:
        return frames, []
    count = len(set().union(*table))
    filled, notes = [], []
    for number, own in enumerate(table):
        missing = [place for place in range(count) if place not in own]
        if len(missing) > _MOST_MISSING * count:
            raise InputError(
                f"{where}: frame {number} has only {len(own)} of the {count} slices; "
                "add its missing files, or leave that frame out"
            )
        donors = _donors(own, missing, table)
        filled.append([own.get(place) or table[donors[place]][place] for place in range(count)])
        if missing:
            taken = " and ".join(map(str, sorted(set(donors.values()))))
            notes.append(
                f"Frame {number} lacks {len(missing)} of the {count} slices; they were taken from frame {taken}."
            )
    return filled, notes


def _by_place(frames: Frames) -> list[dict[int, LooseSlice]] | None:
    """Each frame's slices under their number in the common stack; None if there is no such stack."""
    longest = max(frames, key=len)
    first = longest[0].plane
    planes = [piece.plane for frame in frames for piece in frame]
    alike = all(p.shape == first.shape and abs(p.steps[1:] - first.steps[1:]).max() < 1e-3 for p in planes)
    if not alike or len(longest) < 2:
        return None
    origins = np.array([plane.origin for plane in planes])
    order = np.argsort(origins @ first.normal, kind="stable")
    moves_on = np.linalg.norm(np.diff(origins[order], axis=0), axis=1) > _SAME_PLACE_MM
    places = np.empty(len(planes), int)
    places[order] = np.concatenate([[0], np.cumsum(moves_on)])
    numbers = iter(places.tolist())
    table = [{next(numbers): piece for piece in frame} for frame in frames]
    fullest = max(table, key=len)
    if any(2 * len(own.keys() & fullest.keys()) <= len(own) for own in table):
        return None
    return table


def _donors(
    own: dict[int, LooseSlice], missing: list[int], table: list[dict[int, LooseSlice]]
) -> dict[int, int]:
    """For each missing place, the frame to take it from."""
    differences: dict[tuple[int, int], float] = {}

    def difference(frame: int, place: int) -> float:
        if (frame, place) not in differences:
            apart = own[place].load().astype(np.float32) - table[frame][place].load()
            differences[frame, place] = float(np.mean(apart**2))
        return differences[frame, place]

    def unlikeness(frame: int, gap: int) -> float:
        shared = sorted(own.keys() & table[frame].keys(), key=lambda place: abs(place - gap))
        beside = shared[:_COMPARED_SLICES]
        return sum(difference(frame, place) for place in beside) / len(beside) if beside else np.inf

    return {
        gap: min((unlikeness(n, gap), n) for n, other in enumerate(table) if gap in other)[1]
        for gap in missing
    }
