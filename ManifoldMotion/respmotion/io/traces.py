"""Breathing recordings: tables, Varian RPM, Siemens PMU and BIDS."""

import bisect
import gzip
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.ledger import record_files
from respmotion.io.limits import LARGEST_TEXT
from respmotion.io.tables import TIME_COLUMNS, Table, parse_table, read_table, read_text
from respmotion.io.units import SECONDS
from respmotion.values import Trace

_SIGNAL_COLUMNS = (
    "navigator",
    "signal",
    "respiratory",
    "resp",
    "respiration",
    "breathing",
    "amplitude",
    "value",
)
_COUNTER_COLUMNS = ("frame", "index", "sample", "slice", "n")
_SLOWEST_SAMPLING_S = 8  # unlabelled steps longer than a breath can only be milliseconds


def read_trace(path: Path) -> Trace:
    name = path.name.lower()
    if name.endswith(".vxp"):
        return _varian(path)
    if name.endswith(".resp"):
        return _siemens(path)
    if name.endswith((".tsv.gz", "physio.json", "physio.tsv")):
        return _bids(path)
    return _tabled(read_table(path))


def _tabled(table: Table) -> Trace:
    # Some recorders close their file with a row of zeros.
    if len(table.rows) > 2 and table.width > 2 and set(table.rows[-1][1]) == {"0"}:
        table = replace(table, rows=table.rows[:-1])
    time = table.find(*TIME_COLUMNS) if table.names else 0 if table.width == 2 else None
    values, counter = _signal(table, time), table.find(*_COUNTER_COLUMNS)
    if time is None:
        return Trace(values if counter is None else values[np.argsort(table.numbers(counter), kind="stable")])
    times, on_clock = table.seconds(time)
    kept = _in_time_order(times)
    if not on_clock and table.unit(time, SECONDS) is None and len(kept) > 1:
        times = times / (1000 if np.median(np.diff(times[kept])) > _SLOWEST_SAMPLING_S else 1)
    return Trace(values[kept], times[kept], on_clock)


def _signal(table: Table, time: int | None) -> np.ndarray:
    if (named := table.find(*_SIGNAL_COLUMNS)) is not None:
        return table.numbers(named)
    marker = [column for axis in "xyz" if (column := table.find(axis)) is not None]
    if len(marker) == 3:
        path = np.column_stack([table.numbers(column) for column in marker])
        return path @ np.linalg.svd(path - path.mean(0), full_matrices=False)[2][0]
    others = set(range(table.width)) - {time, table.find(*_COUNTER_COLUMNS)}
    if len(others) != 1:
        raise InputError(f"{table.path}: cannot tell which column is the breathing signal; name it 'signal'")
    return table.numbers(others.pop())


def _in_time_order(times: np.ndarray) -> np.ndarray:
    """Rows to keep. A log that mostly rises has a few broken stamps; any other was sorted by something else."""
    rising = np.diff(times) > 0
    if rising.all() or rising.mean() < 0.8:
        return np.unique(times, return_index=True)[1]
    # The longest rising subsequence.
    ends: list[int] = []
    previous = np.full(len(times), -1)
    for row, time in enumerate(times):
        length = bisect.bisect_left(ends, time, key=times.__getitem__)
        previous[row] = ends[length - 1] if length else -1
        ends[length : length + 1] = [row]
    kept = [ends[-1]]
    while previous[kept[-1]] >= 0:
        kept.append(previous[kept[-1]])
    return np.array(kept[::-1])


def _varian(path: Path) -> Trace:
    text = read_text(path)
    layout, data = (
        re.search(r"^Data_layout=(.*)$", text, re.M | re.I),
        re.search(r"^\[Data\]", text, re.M | re.I),
    )
    if not layout or not data:
        raise InputError(f"{path}: not a Varian RPM file, which has a Data_layout and a [Data] section")
    table = parse_table("\n" * text[: data.end()].count("\n") + layout[1] + text[data.end() :], path)
    times, flag = table.numbers(table.require("timestamp")) / 1000, table.find("validflag")
    kept = _in_time_order(times)
    start = times[kept[0]]
    kept = kept if flag is None else kept[table.numbers(flag)[kept] >= 0]
    # RPM's amplitude falls as the abdomen rises.
    return Trace(-table.numbers(table.require("amplitude"))[kept], times[kept] - start)


def _siemens(path: Path) -> Trace:
    """Four header values, then samples; values from 5000 up are marks, and 5002 to 6002 encloses a remark."""
    text = read_text(path)
    stamps = [re.search(rf"Log{end}MDHTime:\s*(\d{{1,9}})", text) for end in ("Start", "Stop")]
    words = iter(text.split()[4:])
    samples = []
    for word in words:
        if word == "5002":
            next((word for word in words if word == "6002"), None)
        elif not word.isdecimal() or len(word) > 4 or word == "5003":
            break
        elif int(word) < 5000:
            samples.append(int(word))
    if not stamps[0] or not stamps[1]:
        raise InputError(f"{path}: truncated, or not a Siemens PMU log: it lacks its start and stop times")
    start, stop = int(stamps[0][1]) / 1000, int(stamps[1][1]) / 1000
    return Trace(
        np.array(samples), start + np.linspace(0, (stop - start) % 86400, len(samples)), on_clock=True
    )


def _bids(path: Path) -> Trace:
    stem = re.sub(r"\.(json|tsv|tsv\.gz)$", "", path.name, flags=re.I)
    sidecar = path.with_name(f"{stem}.json")
    data = path.with_name(f"{stem}.tsv.gz") if path == sidecar else path
    record_files([data])
    try:
        about = json.loads(read_text(sidecar))
        names, rate, start = (
            [c.lower() for c in about["Columns"]],
            float(about["SamplingFrequency"]),
            float(about["StartTime"]),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{sidecar}: is needed, with Columns, SamplingFrequency and StartTime") from None
    try:
        with (gzip.open if data.suffix.lower() == ".gz" else open)(
            data, "rt", encoding="utf-8-sig", errors="replace"
        ) as file:
            table = parse_table(file.read(LARGEST_TEXT), data)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{data}: the file is truncated or damaged") from None
    if len(names) != table.width or not rate > 0:
        raise InputError(f"{sidecar}: its Columns or SamplingFrequency do not fit {data.name}")
    table = replace(table, names=names)
    values = table.numbers(table.require("respiratory", *_SIGNAL_COLUMNS))
    return Trace(values, start + np.arange(len(values)) / rate)
