"""The one way in for a series of volumes, or of single slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.io.dicom.folder import DicomFolder, DicomSeries
from respmotion.io.images import read_frames, read_grid, read_volume
from respmotion.io.limits import MOST_FRAMES, require_size
from respmotion.io.memory import require_memory
from respmotion.io.ordering import order_slices, shared_tags
from respmotion.io.scans import find_images
from respmotion.io.short_frames import completed
from respmotion.io.slices import LooseSlice, common_type, group_by_plane
from respmotion.values import Volume, VolumeSeries
from respmotion.values.stack import Stack

_WORKING_BYTES = 75  # for each voxel of one frame, as fusion needs them
LONGEST_SWEEP_S = 2.0  # half a breath: a volume that took longer shows no single breathing state


class NotVolumes(InputError):
    """The slices form no volumes, but look like a slice-by-slice scan."""


@dataclass(frozen=True)
class SeriesInput:
    frames: VolumeSeries
    order: str  # what gave it
    notes: tuple[str, ...] = ()
    start: float | None = None  # of the first frame, in seconds past midnight
    sweep_seconds: float | None = None  # from a frame's first slice to its last
    dicom_files: tuple[Path, ...] = ()  # one of each frame

    def summary(self) -> dict[str, Any]:
        return {
            "frames": len(self.frames),
            "order": self.order,
            **self.frames[0].grid.summary(),
            "notes": list(self.notes),
        }


def read_series(path: Path | str, series: str | None = None) -> SeriesInput:
    """A DICOM folder, a 4D NRRD or NIfTI, or a folder of numbered volumes. Folders are read frame by frame."""
    source = find_images(Path(path))
    if isinstance(source, DicomFolder):
        found = _from_dicom(source, series)
    elif len(source) == 1:
        found = SeriesInput(read_frames(source[0]), "volume number")
    else:
        found = _from_files(source, Path(path))
    if len(found.frames) > MOST_FRAMES:
        raise InputError(f"{path}: {len(found.frames)} frames are past the limit of {MOST_FRAMES}")
    require_memory(_WORKING_BYTES * found.frames[0].voxels.size, path)
    return found


def read_masks(path: Path) -> VolumeSeries:
    """One, or one a frame. Masks are often cropped to what they hold, so a shorter one lacks nothing."""
    if path.is_dir() and isinstance(files := find_images(path), list) and len(files) > 1:
        return VolumeSeries(len(files), lambda n: read_volume(files[n]))
    return read_series(path).frames


def read_one_volume(path: Path) -> Volume:
    frames = read_series(path).frames
    if len(frames) > 1:
        raise InputError(f"{path}: holds {len(frames)} frames where one volume is needed")
    return frames[0]


def _from_files(files: list[Path], where: Path) -> SeriesInput:
    grids = list(map(read_grid, files))
    whole = max(grids, key=lambda grid: grid.shape[0])
    if all(grid.shape[0] == whole.shape[0] for grid in grids):
        return SeriesInput(VolumeSeries(len(files), lambda n: read_volume(files[n])), "file number")
    cached = lru_cache(maxsize=2)(read_volume)

    def image(file: Path, k: int) -> np.ndarray:
        return cached(file).voxels[k]

    frames = [
        [
            LooseSlice(file, grid.plane(k), np.dtype(np.float32), partial(image, file, k))
            for k in range(grid.shape[0])
        ]
        for file, grid in zip(files, grids)
    ]
    filled, notes = completed(frames, where)

    def load(n: int) -> Volume:
        if len(filled[n]) == len(frames[n]):
            return read_volume(files[n])
        return _Frame(filled[n], where).load()

    return SeriesInput(VolumeSeries(len(files), load), "file number", tuple(notes))


def _from_dicom(folder: DicomFolder, wanted: str | None) -> SeriesInput:
    if not (phased := series_by_phase(folder.series if wanted is None else folder.choose(wanted))):
        return _sweeps(folder, folder.choose(wanted))
    tag, chosen = phased
    folder.joined(chosen)
    return _phases([series.slices for series in chosen], f"breathing phase in {tag}", folder, chosen)


def _phases(
    phases: list[list[LooseSlice]], order: str, folder: DicomFolder, chosen: list[DicomSeries]
) -> SeriesInput:
    acquired = []
    for slices in phases:
        stacks = group_by_plane(slices)
        _require_one_stack(stacks, folder.path)
        if any(len(group) > 1 for group in stacks[0]):
            raise InputError(f"{folder.path}: one breathing phase has several images at one position")
        acquired.append([group[0] for group in stacks[0]])
    filled, borrowed = completed(acquired, folder.path)
    volumes = [_Frame(pieces, folder.path) for pieces in filled]
    uneven = dict.fromkeys(note for volume in volumes for note in volume.stack.notes)
    return SeriesInput(
        VolumeSeries(len(volumes), lambda n: volumes[n].load()),
        order,
        (*folder.notes(chosen), *borrowed, *uneven),
        dicom_files=tuple(pieces[0].file for pieces in acquired),
    )


def series_by_phase(series: Sequence[DicomSeries]) -> tuple[str, list[DicomSeries]] | None:
    """The series that each hold one phase of one 4D CT, in order."""
    tagged = [shared_tags([piece.stamps.phases for piece in one.slices]) for one in series]
    for tag in dict.fromkeys(name for tags in tagged for name in tags):
        phases = [
            (tags[tag][0], n) for n, tags in enumerate(tagged) if tag in tags and np.ptp(tags[tag]) == 0
        ]
        if 1 < len(phases) == len(dict(phases)):
            return tag, [series[n] for _, n in sorted(phases)]
    return None


def _sweeps(folder: DicomFolder, chosen: list[DicomSeries]) -> SeriesInput:
    stacks = group_by_plane([piece for series in chosen for piece in series.slices])
    _require_one_stack(stacks, folder.path, NotVolumes)
    pieces, counts = [piece for group in stacks[0] for piece in group], np.array([len(g) for g in stacks[0]])
    position_of = np.repeat(np.arange(len(counts)), counts)
    order, timing = order_slices([piece.stamps for piece in pieces], position_of, folder.path)
    if (phase := shared_tags([piece.stamps.phases for piece in pieces]).get(timing.source)) is not None:
        values = np.unique(phase)
        # Where each slice has a percentage of its own, only their order says which belong together.
        if np.ptp(counts) and len(values) == counts.max():
            phases = [[pieces[n] for n in np.flatnonzero(phase == value)] for value in values]
            return _phases(phases, timing.source, folder, chosen)
    turns = np.array([np.flatnonzero(position_of[order] == p)[: counts.min()] for p in range(len(counts))]).T
    notes = folder.notes(chosen)
    if np.ptp(counts):
        # Only a scan that was stopped in its last sweep still shows which slices belong together.
        stopped = timing.times is not None and np.ptp(counts) == 1 and turns.max() == turns.size - 1
        if not stopped or (turns.max(1)[:-1] > turns.min(1)[1:]).any():
            slow = timing.slice_times is not None and np.ptp(timing.slice_times[turns[0]]) > LONGEST_SWEEP_S
            raise (NotVolumes if slow else InputError)(
                f"{folder.path}: slice positions have {counts.min()} to {counts.max()} images; files are missing"
            )
        notes.append("Left out: the last frame, which is incomplete.")
    volumes = [_Frame([pieces[n] for n in order[sweep]], folder.path) for sweep in turns]
    times = None if timing.times is None else timing.times[turns]
    return SeriesInput(
        VolumeSeries(len(volumes), lambda n: volumes[n].load(), None if times is None else times.mean(1)),
        timing.source,
        (*notes, *volumes[0].stack.notes),
        timing.start,
        float(np.ptp(times, axis=1).max()) if times is not None and timing.kind == "per-slice" else None,
        tuple(volume.pieces[0].file for volume in volumes),
    )


def _require_one_stack(
    stacks: list[list[list[LooseSlice]]], where: Path, error: type[InputError] = InputError
) -> None:
    if len(stacks) > 1:
        raise error(f"{where}: holds slices of {len(stacks)} orientations, which do not form volumes")


class _Frame:
    def __init__(self, pieces: Sequence[LooseSlice], where: Path) -> None:
        self.pieces = pieces
        require_size((len(self.pieces), *self.pieces[0].plane.shape[1:]), where)
        self.stack = Stack.of([piece.plane for piece in self.pieces], np.arange(len(self.pieces)))

    def load(self) -> Volume:
        dtype = common_type(self.pieces)
        return Volume(
            self.stack.voxels([piece.load().astype(dtype) for piece in self.pieces]), self.stack.grid
        )
