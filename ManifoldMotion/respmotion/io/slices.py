"""Loose 2D images, from any source, grouped by geometry into the positions of a scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.limits import require_size
from respmotion.io.memory import require_memory
from respmotion.io.ordering import Stamps, order_slices
from respmotion.progress import track
from respmotion.values import Grid, SlicePosition, SliceScan

_SAME_PLACE_MM = 0.1
_SAME_DIRECTION = 1e-3


@dataclass(frozen=True, slots=True)
class LooseSlice:
    file: Path
    plane: Grid
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    stamps: Stamps = field(default_factory=Stamps)


def group_by_plane(slices: Sequence[LooseSlice]) -> list[list[list[LooseSlice]]]:
    """Stacks, largest first, of positions along their normal, of slices."""
    # Readers share one Grid among slices with identical headers, so few planes are compared.
    by_plane: dict[Grid, list[LooseSlice]] = {}
    for piece in slices:
        by_plane.setdefault(piece.plane, []).append(piece)
    stacks: list[list[Grid]] = []
    for plane in by_plane:
        stack = next((stack for stack in stacks if _parallel(stack[0], plane)), None)
        if stack is None:
            stacks.append([plane])
        else:
            _require_same_pixels(by_plane[stack[0]][0], by_plane[plane][0])
            stack.append(plane)
    grouped = [_positions(planes, by_plane) for planes in stacks]
    return sorted(grouped, key=lambda stack: (-len(stack), *-abs(stack[0][0].plane.normal)))


def _parallel(a: Grid, b: Grid) -> bool:
    return bool(abs(a.directions[1:] - b.directions[1:]).max() < _SAME_DIRECTION)


def _require_same_pixels(a: LooseSlice, b: LooseSlice) -> None:
    def described(piece: LooseSlice) -> str:
        (_, rows, columns), spacing = piece.plane.shape, piece.plane.spacing
        return f"{piece.file} has {columns} x {rows} pixels of {spacing[2]:.4g} x {spacing[1]:.4g} mm"

    if a.plane.shape != b.plane.shape or not np.allclose(a.plane.spacing[1:], b.plane.spacing[1:], rtol=1e-3):
        raise InputError(f"mixed matrix sizes within one orientation: {described(a)}, but {described(b)}")


def _positions(planes: list[Grid], by_plane: dict[Grid, list[LooseSlice]]) -> list[list[LooseSlice]]:
    normal = planes[0].normal
    positions: list[list[LooseSlice]] = []
    for plane in sorted(planes, key=lambda plane: (plane.origin @ normal, *plane.origin)):
        if positions and np.linalg.norm(plane.origin - positions[-1][0].plane.origin) < _SAME_PLACE_MM:
            positions[-1] += by_plane[plane]
        else:
            positions.append(list(by_plane[plane]))
    return positions


def assemble_scan(slices: Sequence[LooseSlice], modality: str, notes: Sequence[str] = ()) -> SliceScan:
    require_size((len(slices), *slices[0].plane.shape[1:]), slices[0].file.parent)
    groups = [(s, group) for s, stack in enumerate(group_by_plane(slices)) for group in stack]
    pieces = [piece for _, group in groups for piece in group]
    position_of = np.repeat(np.arange(len(groups)), [len(group) for _, group in groups])
    order, timing = order_slices([piece.stamps for piece in pieces], position_of, pieces[0].file.parent)
    dtype = common_type(slices)
    pixels = sum(int(np.prod(group[0].plane.shape)) * len(group) for _, group in groups)
    # The images, their binned copies, and each position's model.
    require_memory(
        pixels * (dtype.itemsize + 1.5) + 100 * len(groups) * np.prod(slices[0].plane.shape),
        pieces[0].file.parent,
    )
    positions = []
    for number, (stack, group) in enumerate(track(groups, "Reading images")):
        frames = np.flatnonzero(position_of[order] == number)
        images = np.empty((len(frames), *group[0].plane.shape[1:]), dtype)
        for image, index in zip(images, order[frames]):
            image[:] = pieces[index].load()
        positions.append(SlicePosition(group[0].plane, images, frames, stack))
    return SliceScan(tuple(positions), timing, modality, tuple(notes))


def common_type(slices: Sequence[LooseSlice]) -> np.dtype:
    dtype = np.result_type(*{piece.dtype for piece in slices})
    return dtype if dtype.itemsize <= 2 else np.dtype(np.float32)
