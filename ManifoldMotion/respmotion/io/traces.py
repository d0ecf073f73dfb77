"""Breathing recordings."""

from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.tables import TIME_COLUMNS, Table, read_table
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


def read_trace(path: Path) -> Trace:
    table = read_table(path)
    time = table.find(*TIME_COLUMNS) if table.names else 0 if table.width == 2 else None
    values = table.numbers(_signal_column(table, time))
    counter = table.find(*_COUNTER_COLUMNS)
    if time is None:
        return Trace(values if counter is None else values[np.argsort(table.numbers(counter), kind="stable")])
    times, on_clock = table.seconds(time)
    order = np.argsort(times, kind="stable")
    times, first = np.unique(times[order], return_index=True)
    return Trace(values[order][first], times, on_clock)


def _signal_column(table: Table, time: int | None) -> int:
    if (named := table.find(*_SIGNAL_COLUMNS)) is not None:
        return named
    others = set(range(table.width)) - {time, table.find(*_COUNTER_COLUMNS)}
    if len(others) != 1:
        raise InputError(f"{table.path}: cannot tell which column is the breathing signal; name it 'signal'")
    return others.pop()
