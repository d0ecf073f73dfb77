"""Which lines of a text are a table's header, its rows of data, and remarks around them."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from respmotion.errors import InputError
from respmotion.io.units import is_unit

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
CLOCK = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)Z?(?: ?([ap])m)?", re.I)
_COMMENT = re.compile(r'\s*"?(#+|//|%)(?!N/A|REF!|DIV/0!|VALUE!|NUM!|NAME\?|\d|[,;\t|"])\s*')
_FAILED_VALUE = re.compile(
    r"nan|-?inf|#?n/a|#[a-z/0]+[!?]", re.I
)  # so that such a row is not taken for a header
_TOTAL = re.compile(r"((grand |sub ?-?)?totals?|sum|summe|gesamt|overall)( \(.*\))?:?", re.I)
_STATISTIC = re.compile(
    r"(mean|average|avg|median|mittelwert|sd|std|st\.? ?dev|count|range|min|max)(imum)?[.:]?", re.I
)

type Row = tuple[int, list[str]]  # with its line number


class Layout(NamedTuple):
    names: list[str]  # lower case; empty without a header
    rows: list[Row]
    remarks: list[str]  # title and comment lines


def lay_out(text: str, path: Path) -> Layout:
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\xa0')}
    comments = {n: line[mark.end() :] for n, line in lines.items() if (mark := _COMMENT.match(line))}
    delimiter = _delimiter(lines, comments)
    try:
        rows = [(n, _cells(line, delimiter)) for n, line in lines.items() if n not in comments]
        commented = [(n, _cells(line, delimiter)) for n, line in comments.items()]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error})") from None
    rows = _without_summaries(_without_repeated_headings(rows))
    kinds = [tuple(map(_is_value, cells)) for _, cells in rows]
    if not any(map(any, kinds)):
        raise InputError(f"{path}: holds no rows of numbers")
    # Title lines may hold numbers too, but not in the columns where the data has them. Ties go to the last row.
    usual = Counter(filter(any, kinds[::-1])).most_common(1)[0][0]
    width, start = len(usual), kinds.index(usual)
    worded = [rows[n] for n in range(start) if not any(kinds[n])]
    header = _header(worded, width)
    if not header:
        # numpy.savetxt writes its header as a comment.
        before = [row for row in commented if row[0] < rows[start][0] and not _is_data(row[1])]
        header = _header([row for row in before if len(row[1]) == width and _could_name(row[1])], width)
    first_line = header[-1][0] + 1 if header else next(n for n, cells in rows if _is_data(cells))
    data = [row for row in rows if row[0] >= first_line]
    names = [name.lower() for name in header[0][1]] if header else []
    if len(header) > 1:
        named = zip_longest(names, header[1][1], fillvalue="")
        names = [f"{name} ({unit.lower().strip('[]()')})" for name, unit in named]
    if width > 1 and all(len(cells) == width for _, cells in data):
        names = names[:width]  # the last columns may be empty
    for line, cells in data:
        if len(cells) != (columns := len(names) or width):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where the table has {columns} columns"
            )
    in_header = {n for n, _ in header}
    remarks = [line for n, line in lines.items() if (n < first_line or n in comments) and n not in in_header]
    return Layout(names, data, remarks)


def _header(worded: list[Row], width: int) -> list[Row]:
    """The row of names, and the row of units if one follows it."""
    candidates = [row for n, row in enumerate(worded) if len(row[1]) >= width or (n and _is_units(row[1]))]
    if len(candidates) > 1 and _is_units(candidates[-1][1]):
        return candidates[-2:]
    return candidates[-1:]


def _could_name(cells: Sequence[str]) -> bool:
    """As opposed to a sentence that happens to have as many words or commas as the table has columns."""
    return not any(re.search(r"[:=]|^in$| in ", cell) for cell in cells)


def _without_repeated_headings(rows: list[Row]) -> list[Row]:
    """Tables that were joined, or printed in pages, repeat them."""
    seen, kept = set(), []
    for row in rows:
        if not _is_data(row[1]):
            heading = tuple(cell.lower().lstrip("\ufeff") for cell in row[1])
            if heading in seen:
                continue
            seen.add(heading)
        kept.append(row)
    return kept


def _without_summaries(rows: list[Row]) -> list[Row]:
    """Totals anywhere, and statistics at the foot."""

    def is_labelled(row: Row, label: re.Pattern) -> bool:
        return bool(label.fullmatch(next(filter(None, row[1]), ""))) and _is_data(row[1])

    rows = [row for row in rows if not is_labelled(row, _TOTAL)]
    end = len(rows)
    while end and is_labelled(rows[end - 1], _STATISTIC):
        end -= 1
    body = [cells for _, cells in rows[:end] if _is_data(cells)]

    def names_a_point(cells: list[str]) -> bool:
        """Such as a lesion's hottest. A true minimum or maximum repeats values from above."""
        repeated = (
            any(above[n : n + 1] == [cell] for above in body)
            for n, cell in enumerate(cells)
            if _is_value(cell)
        )
        return cells[0].lower().startswith(("min", "max")) and not all(repeated)

    return rows if not body or all(names_a_point(cells) for _, cells in rows[end:]) else rows[:end]


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell) or _FAILED_VALUE.fullmatch(cell))


def _is_data(cells: Sequence[str]) -> bool:
    return any(map(_is_value, cells))


def _is_units(cells: Sequence[str]) -> bool:
    # Names alone, such as r, a and s, are no units.
    if {"a", "s"} <= (lower := {cell.lower() for cell in cells}) or {"p", "s"} <= lower:
        return False
    return any(
        is_unit(cell) or cell in ("-", "\N{MICRO SIGN}s") or cell.startswith(("[", "(")) for cell in lower
    )


def _delimiter(numbered: dict[int, str], comments: dict[int, str]) -> str:
    lines = [line for n, line in numbered.items() if n not in comments]
    body = [re.sub(r'"[^"]*"', "", line).strip() for line in lines[len(lines) // 2 :][:50]]
    for mark in ";\t|":
        if sum(mark in line for line in body) * 2 > len(body):
            return mark
    if any("," in line for line in body):
        # Under a header of one name, the comma is a decimal mark.
        words = [line for line in lines[:20] if not _is_data(re.split("[, ]", line.strip()))]
        words = words or [line for line in comments.values() if len(line.split()) == 1]
        lone = words and "," not in words[-1] and all(NUMBER.fullmatch(line) for line in body)
        return ";" if lone else ","
    return " " if sum(" " in line and not CLOCK.fullmatch(line) for line in body) * 2 > len(body) else ";"


def _cells(line: str, delimiter: str) -> list[str]:
    parsed = next(
        csv.reader([line.replace("\N{MINUS SIGN}", "-")], delimiter=delimiter, skipinitialspace=True)
    )
    cells = [cell.strip() for cell in parsed]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells
