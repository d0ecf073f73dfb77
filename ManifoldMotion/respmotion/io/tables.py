"""Tables as people and spreadsheets save them. Every text table is read here."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.ledger import record_files
from respmotion.io.limits import LARGEST_TEXT
from respmotion.io.table_layout import CLOCK, NUMBER, Row, lay_out
from respmotion.io.units import MILLIMETRES, SECONDS, Units, unit_in_remarks, unit_of_column, words_of

TIME_COLUMNS = (
    "time",
    "t",
    "timestamp",
    "times",
    "acquisitiontime",
    *(word for word in SECONDS if len(word) > 3),
    "sec",
    "ms",
)
_QUALIFIERS = {*SECONDS, *MILLIMETRES, "in", "ras", "lps"}
_DICOM_TIME = re.compile(r"([01]?\d|2[0-3])([0-5]\d)([0-5]\d(?:[.,]\d+)?)")


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]  # lower case; empty without a header
    rows: list[Row]  # with their line numbers
    remarks: Sequence[str] = ()  # title and comment lines

    @property
    def width(self) -> int:
        return len(self.rows[0][1])

    def find(self, *wanted: str) -> int | None:
        """The column with the first of these names; units, spaces and punctuation do not count."""
        bare = []
        for name in self.names:
            words = words_of(re.sub(r"[(\[].*", "", name))
            bare.append(
                "".join(word for word in words if word not in _QUALIFIERS)
                or next((w for w in words if w not in ("ras", "lps")), "")
            )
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
            if not NUMBER.fullmatch(text) or abs(float(text.replace(",", "."))) > 1e30:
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

    def seconds(self, column: int, unlabelled: float = 1.0) -> tuple[np.ndarray, bool]:
        """Times, and whether they are clock times, which count from midnight."""
        clocks = [CLOCK.fullmatch(text) for text in self._with_colons(column)]
        if not all(clocks):
            return self.numbers(column) * (self.unit(column, SECONDS) or unlabelled), False
        try:
            seconds = np.array([_clock_seconds(*clock.groups()) for clock in clocks if clock])
        except ValueError as error:
            raise InputError(f"{self.path}: a date is not valid ({error})") from None
        seconds = across_midnight(seconds)
        return seconds - seconds.min() // 86400 * 86400, True

    def _with_colons(self, column: int) -> list[str]:
        """DICOM writes 14:03:22.5 as 140322.5."""
        texts, words = self.texts(column), words_of(self.names[column]) if self.names else []
        from_dicom = "".join(words) == "acquisitiontime" and all(re.match(r"\d{5}", text) for text in texts)
        if from_dicom or any(word.startswith("hhmmss") for word in words):
            times = [_DICOM_TIME.fullmatch(text) for text in texts]
            if all(times):
                return [":".join(time.groups()) for time in times if time]
        return texts

    def unit(self, column: int, units: Units) -> float | None:
        """What the column's numbers are multiplied by: as its name says, or a column of units, or a remark."""
        listed = self.find("unit", "units")
        try:
            if self.names and (own := unit_of_column(self.names[column], units)):
                return own
            if listed is not None:
                factors = {units.get("".join(words_of(text))) for text in self.texts(listed)}
                # Beside a time, such a column may hold the signal's unit instead.
                if len(factors) > 1 or (None in factors and units is MILLIMETRES):
                    raise InputError(f"the column '{self.names[listed]}' needs one known unit in all rows")
                if None not in factors:
                    return factors.pop()
            return unit_in_remarks(self.remarks, units)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


def across_midnight(seconds: np.ndarray) -> np.ndarray:
    """No scan lasts twelve hours: times that far before the latest belong to the next day."""
    return np.where(seconds < seconds.max() - 43200, seconds + 86400, seconds)


def _clock_seconds(date: str | None, hour: str, minute: str, second: str, half: str | None) -> float:
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    days = datetime.fromisoformat(date).toordinal() if date else 0
    return days * 86400 + hours * 3600 + int(minute) * 60 + float(second.replace(",", "."))


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_TEXT:
        raise InputError(f"{path}: larger than the limit of {LARGEST_TEXT >> 20} MB for text files")
    record_files([path])
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_table(path: Path) -> Table:
    return parse_table(read_text(path), path)


def parse_table(text: str, path: Path) -> Table:
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'")
    return Table(path, *lay_out(text, path))


def write_table(path: Path, columns: Mapping[str, Iterable]) -> None:
    def cell(value: object) -> object:
        return f"{value:.9g}" if isinstance(value, float | np.floating) else value

    with path.open("x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(cell, row) for row in zip(*columns.values(), strict=True))
