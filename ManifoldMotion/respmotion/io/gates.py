"""When, and for how long, each PET gate was counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom

from respmotion.errors import InputError
from respmotion.io.dicom.tags import Tags
from respmotion.io.tables import Table, read_table
from respmotion.io.units import SECONDS

# DICOM's Units (0054,1001): our name for each, and whether its values grow with a gate's duration.
_UNITS = {
    "BQML": ("Bq/ml", False),
    "GML": ("SUV", False),
    "CM2ML": ("SUV by body surface", False),
    "CPS": ("counts/s", False),
    "PROPCPS": ("proportional counts/s", False),
    "CNTS": ("counts", True),
    "PROPCNTS": ("proportional counts", True),
}


@dataclass(frozen=True)
class GateTable:
    durations: np.ndarray
    windows: np.ndarray | None = None  # (row, 3): gate, start, end
    on_clock: bool = False

    def frames_in(self, gate: int, times: np.ndarray, start: float | None) -> np.ndarray:
        """Those of a scan. A window between two frames gets the nearer one."""
        assert self.windows is not None
        if self.on_clock and start is None:
            raise InputError(
                "--gates has times of day, and the scan's files have none; count seconds from its first slice"
            )
        spans = self.windows[self.windows[:, 0] == gate, 1:]
        if self.on_clock:
            spans = (spans - start + 43200) % 86400 - 43200
        slack = 2 * np.median(np.diff(times))
        spans = spans[(spans[:, 1] >= times[0] - slack) & (spans[:, 0] <= times[-1] + slack)]
        if not len(spans):
            raise InputError(f"--gates: gate {gate} lies outside the {times[-1]:.0f} s of the scan")
        within = [np.arange(*np.searchsorted(times, span)) for span in spans]
        return np.concatenate(
            [
                own if len(own) else abs(times - span.mean()).argmin(keepdims=True)
                for own, span in zip(within, spans)
            ]
        )


def read_gate_table(path: Path, count: int) -> GateTable:
    """Gates may count from 0 or 1, and may have many windows each."""
    table = read_table(path)
    column = table.find("gate", "bin")
    gates = np.arange(len(table.rows)) if column is None else table.numbers(column)
    gates = gates - (gates.min() == 1)
    if not np.array_equal(np.unique(gates), np.arange(count)):
        raise InputError(f"{path}: needs a row for each of the {count} gates")
    first, last = table.find("start", "starttime", "begin"), table.find("end", "endtime", "stop")
    if first is None:
        spans, windows, on_clock = table.seconds(table.require("duration"))[0], None, False
    else:
        starts, on_clock = table.seconds(first, _unit_of(table, last))
        if last is None:
            ends = starts + table.seconds(table.require("duration", "end"))[0]
        else:
            ends, ends_on_clock = table.seconds(last, _unit_of(table, first))
            if ends_on_clock != on_clock:
                raise InputError(f"{path}: of start and end, only one holds times of day")
        spans = (ends - starts + 43200) % 86400 - 43200 if on_clock else ends - starts
        windows = np.column_stack([gates, starts, starts + spans])
    if spans.min() <= 0:
        raise InputError(f"{path}, line {table.rows[spans.argmin()][0]}: the gate lasts no time")
    return GateTable(np.bincount(gates.astype(int), spans), windows, on_clock)


def _unit_of(table: Table, column: int | None) -> float:
    """A unit that is written beside only one of start and end holds for both."""
    if column is None or table.seconds(column)[1]:
        return 1.0
    return table.unit(column, SECONDS) or 1.0


def dicom_gating(files: Sequence[Path]) -> tuple[np.ndarray | None, str, bool | None]:
    """From one file of each gate: their durations if they have them; the unit, and whether it is a count, if known."""
    headers = [Tags([pydicom.dcmread(file, stop_before_pixels=True, force=True)]) for file in files]
    durations = np.array(
        [
            (h.number("FrameTime") or 0) * (h.number("IntervalsAcquired") or 0)
            or h.number("ActualFrameDuration")
            or 0
            for h in headers
        ]
    )
    unit, in_counts = _UNITS.get(headers[0].text("Units"), ("", None))
    # A gate that accepted no breath may say so with a duration of zero, or with none.
    timed = np.mean(durations > 0) > 0.5
    return (durations / 1000 if timed else None), unit, in_counts
