"""Tables as people and spreadsheets save them. Every text table is read here."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.limits import LARGEST_TEXT

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_CLOCK = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)Z?(?: ?([ap])m)?", re.I)
_UNITS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3, "min": 60.0}

TIME_COLUMNS = ("time", "t", "timestamp", "times", "acquisitiontime", "seconds", "ms")
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]  # lower case; empty without a header
    rows: list[Row]  # with their line numbers

    @property
    def width(self) -> int:
        return len(self.rows[0][1])

    def find(self, *wanted: str) -> int | None:
        """The column with the first of these names; units, spaces and punctuation do not count."""
        unbracketed = [re.sub(r"[(\[].*", "", name) for name in self.names]
        bare = ["".join(w for w in _words(n) if w not in {*_UNITS, "mm", "cm"}) or n for n in unbracketed]
        for name in wanted:
            if bare.count(name) > 1:
                raise InputError(f"{self.path}: two columns are named '{name}'")
            if name in bare:
                return bare.index(name)
        return None

    def require(self, *wanted: str) -> int:
        if (column := self.find(*wanted)) is None:
            raise InputError(
                f"{self.path}: no column '{wanted[0]}' among: {', '.join(self.names) or 'no header'}"
            )
        return column

    def texts(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def numbers(self, column: int) -> np.ndarray:
        texts = self.texts(column)
        for (line, _), text in zip(self.rows, texts):
            if not _NUMBER.fullmatch(text) or abs(float(text.replace(",", "."))) > 1e30:
                raise InputError(f"{self.path}, line {line}: '{text[:40]}' is not a number")
        marked = [text for text in texts if not text.lstrip("+-").isdigit()]
        commas = [text for text in marked if "," in text]
        grouped = commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) for text in commas)
        if commas and (any("." in text for text in marked) or (grouped and len(marked) < len(texts))):
            raise InputError(
                f"{self.path}: the comma in '{commas[0]}' may group thousands; save plain numbers"
            )
        values = np.array([text.replace(",", ".") for text in texts], float)
        whole = values[values % 1 == 0]
        thousands = marked and all(re.fullmatch(r"-?[1-9]\d?\.\d{3}", text) for text in marked)
        if thousands and (abs(whole) >= 100).any():
            raise InputError(
                f"{self.path}: the point in '{marked[0]}' may group thousands; save plain numbers"
            )
        return values

    def seconds(self, column: int) -> tuple[np.ndarray, bool]:
        """Times, and whether they are clock times, which count from midnight."""
        clocks = [_CLOCK.fullmatch(text) for text in self.texts(column)]
        if not all(clocks):
            return self.numbers(column) * (self.time_unit(column) or 1.0), False
        try:
            seconds = np.array([_clock_seconds(*clock.groups()) for clock in clocks if clock])
        except ValueError as error:
            raise InputError(f"{self.path}: a date is not valid ({error})") from None
        seconds = across_midnight(seconds)
        return seconds - seconds.min() // 86400 * 86400, True

    def time_unit(self, column: int) -> float | None:
        return (
            next((_UNITS[w] for w in _words(self.names[column]) if w in _UNITS), None) if self.names else None
        )


def across_midnight(seconds: np.ndarray) -> np.ndarray:
    """No scan lasts twelve hours: times that far before the latest belong to the next day."""
    return np.where(seconds < seconds.max() - 43200, seconds + 86400, seconds)


def _clock_seconds(date: str | None, hour: str, minute: str, second: str, half: str | None) -> float:
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    days = datetime.fromisoformat(date).toordinal() if date else 0
    return days * 86400 + hours * 3600 + int(minute) * 60 + float(second.replace(",", "."))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name)


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_TEXT:
        raise InputError(f"{path}: larger than the limit of {LARGEST_TEXT >> 20} MB for text files")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_table(path: Path) -> Table:
    return parse_table(read_text(path), path)


def parse_table(text: str, path: Path) -> Table:
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\xa0')]
    delimiter = _delimiter([line for _, line in lines])
    try:
        rows = [(n, _cells(line, delimiter)) for n, line in lines]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error})") from None
    numeric = [n for n, (_, cells) in enumerate(rows) if _is_data(cells)]
    if not numeric:
        raise InputError(f"{path}: holds no rows of numbers")
    width = Counter(len(rows[n][1]) for n in numeric).most_common(1)[0][0]
    worded = [n for n in range(min(numeric[len(numeric) // 2], numeric[0] + 10)) if not _is_data(rows[n][1])]
    headers = [n for n in worded if len(rows[n][1]) >= width or (n and _is_units(rows[n][1]))]
    first = headers[-1] + 1 if headers else numeric[0]
    names = [name.lower() for name in rows[first - 1][1]] if headers else []
    if len(headers) > 1 and _is_units(names):
        named = zip_longest(rows[headers[-2]][1], names, fillvalue="")
        names = [f"{name.lower()} ({unit.strip('[]()')})" for name, unit in named]
    data = rows[first:]
    if width > 1 and all(len(cells) == width for _, cells in data):
        names = names[:width]  # the last columns may be empty
    width = len(names) or width
    for line, cells in data:
        if len(cells) != width:
            raise InputError(f"{path}, line {line}: {len(cells)} values where the table has {width} columns")
    return Table(path, names, data)


def _is_data(cells: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell) for cell in cells)


def _is_units(cells: Sequence[str]) -> bool:
    return any(cell in {*_UNITS, "mm", "-"} or cell.startswith(("[", "(")) for cell in cells)


def _delimiter(lines: Sequence[str]) -> str:
    body = [re.sub(r'"[^"]*"', "", line).strip() for line in lines[len(lines) // 2 :][:50]]
    for mark in ";\t|":
        if sum(mark in line for line in body) * 2 > len(body):
            return mark
    if any("," in line for line in body):
        # Under a header of one name, the comma is a decimal mark.
        words = [line for line in lines[:20] if not _is_data(re.split("[, ]", line.strip()))]
        lone = words and "," not in words[-1] and all(_NUMBER.fullmatch(line) for line in body)
        return ";" if lone else ","
    return " " if sum(" " in line and not _CLOCK.fullmatch(line) for line in body) * 2 > len(body) else ";"


def _cells(line: str, delimiter: str) -> list[str]:
    parsed = next(
        csv.reader([line.replace("\N{MINUS SIGN}", "-")], delimiter=delimiter, skipinitialspace=True)
    )
    cells = [cell.strip() for cell in parsed]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def write_table(path: Path, columns: Mapping[str, Iterable]) -> None:
    def cell(value: object) -> object:
        return f"{value:.9g}" if isinstance(value, float | np.floating) else value

    with path.open("x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(cell, row) for row in zip(*columns.values(), strict=True))
