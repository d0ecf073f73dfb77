"""Times and orders that the user supplies for a scan whose files lack them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.ordering import Stamps, order_slices
from respmotion.io.slices import LooseSlice
from respmotion.io.tables import TIME_COLUMNS, Table
from respmotion.settings.reconstruct import SLICE_ORDERS
from respmotion.values import SlicePosition, SliceScan, Timing


def _table_stamps(table: Table) -> list[Stamps]:
    column = table.require(*TIME_COLUMNS)
    seconds, on_clock = table.seconds(column)
    return [Stamps({"timing table": t}) if on_clock else Stamps(elapsed={"timing table": t}) for t in seconds]


def file_column(table: Table) -> int | None:
    return table.find("file", "filename", "name", "image")


def stamp_files(slices: list[LooseSlice], table: Table, column: int) -> list[LooseSlice]:
    names = [Path(text.replace("\\", "/")).name.lower() for text in table.texts(column)]
    stamps = dict(zip(names, _table_stamps(table)))
    if len(stamps) < len(names):
        raise InputError(f"{table.path}: names a file twice")
    for piece in slices:
        if piece.file.name.lower() not in stamps:
            raise InputError(f"{table.path}: has no time for {piece.file.name}")
    return [replace(piece, stamps=stamps[piece.file.name.lower()]) for piece in slices]


def with_table(scan: SliceScan, table: Table, stored_order: np.ndarray) -> SliceScan:
    """`stored_order` lists the scan's positions as the user's file numbers them."""
    columns = table.require("position", "slice"), table.require("sample", "volume", "sweep", "dynamic")
    positions, samples = (values - values.min() for values in map(table.numbers, columns))
    stamps = dict(zip(zip(positions, samples), _table_stamps(table)))
    wanted = list(zip(np.argsort(stored_order)[scan.position_of], scan.sample_of))
    if len(table.rows) != len(scan) or set(wanted) != set(stamps):
        raise InputError(f"{table.path}: needs one row for each of the scan's {len(scan)} slices")
    return _reordered(scan, *order_slices([stamps[key] for key in wanted], scan.position_of, table.path))


def with_order(scan: SliceScan, name: str, interval: float | None, stored_order: np.ndarray) -> SliceScan:
    if scan.timing.kind == "per-slice":
        raise InputError(f"--slice-order: the scan already has a time for each slice ({scan.timing.source})")
    turn = np.argsort(stored_order[_sweep(name, len(scan.positions))])[scan.position_of]
    order = np.lexsort((scan.sample_of, turn) if name == "sequential" else (turn, scan.sample_of))
    sweeps = None if name == "sequential" else scan.timing.times
    source = f"slice order '{name}'"
    if interval is None:
        known = sweeps is not None and (np.diff(sweeps[order]) >= 0).all()
        return _reordered(scan, order, scan.timing if known else Timing("none", source))
    times = np.arange(len(scan)) * interval if sweeps is None else (sweeps + turn * interval)[order]
    if not (np.diff(times) > 0).all():
        raise InputError(f"--slice-interval: at {interval:g} s a sweep would last past the start of the next")
    return _reordered(scan, order, Timing("per-slice", source, times, scan.timing.start))


def _sweep(name: str, count: int) -> np.ndarray:
    every = np.arange(count)
    named = {"descending": every[::-1], "interleaved": np.concatenate([every[::2], every[1::2]])}
    if name in SLICE_ORDERS:
        return named.get(name, every)
    parts = name.replace(",", " ").split()
    if all(part.isdecimal() for part in parts) and sorted(map(int, parts)) == every.tolist():
        return np.array(parts, int)
    raise InputError(
        f"--slice-order: '{name}' is neither {', '.join(SLICE_ORDERS)} nor a list of the numbers 0 to {count - 1}"
    )


def _reordered(scan: SliceScan, order: np.ndarray, timing: Timing) -> SliceScan:
    new_frame = np.argsort(order)

    def moved(position: SlicePosition) -> SlicePosition:
        frames = new_frame[position.frames]
        rising = slice(None) if (np.diff(frames) > 0).all() else np.argsort(frames)
        return replace(position, images=position.images[rising], frames=frames[rising])

    return replace(scan, positions=tuple(map(moved, scan.positions)), timing=timing)
