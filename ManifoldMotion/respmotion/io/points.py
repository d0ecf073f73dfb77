"""Points in LPS millimetres, from a table or from Slicer's markups files."""

import json
import re
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.tables import Table, parse_table, read_text

MOST_POINTS = 10_000
_FROM = {"LPS": np.array([1.0, 1, 1]), "RAS": np.array([-1.0, -1, 1])}


def read_points(path: Path) -> np.ndarray:
    text = read_text(path)
    reader = {".json": _from_markups, ".fcsv": _from_fiducials}.get(path.suffix.lower(), _from_table)
    points = reader(text, path)
    if not 0 < len(points) <= MOST_POINTS or not np.isfinite(points).all():
        raise InputError(f"{path}: needs from 1 to {MOST_POINTS} points, all of them placed")
    return points


def _from_table(text: str, path: Path) -> np.ndarray:
    table = parse_table(text, path)
    if not table.names and table.width == 3:
        return np.column_stack([table.numbers(column) for column in range(3)])
    names = next((names for names in ("xyz", "lps", "ras") if table.find(names[0]) is not None), "xyz")
    columns = [table.require(name) for name in names]
    in_cm = [bool(re.search(r"(?<![a-z])cm\b", table.names[column])) for column in columns]
    values = np.column_stack([table.numbers(column) for column in columns]) * np.where(in_cm, 10, 1)
    return values * _FROM["RAS" if names == "ras" else "LPS"]


def _from_fiducials(text: str, path: Path) -> np.ndarray:
    if not (system := re.search(r"^# *CoordinateSystem *= *(LPS|RAS|0|1)", text, re.MULTILINE)):
        raise InputError(f"{path}: does not say whether its points are LPS or RAS")
    lines = [
        (n, line.split(",")) for n, line in enumerate(text.splitlines(), 1) if line.strip() and line[0] != "#"
    ]
    table = Table(path, [], [(n, [*cells[1:4], "", "", ""]) for n, cells in lines])
    points = np.column_stack([table.numbers(column) for column in range(3)])
    return points * _FROM["RAS" if system[1] in ("RAS", "0") else "LPS"]


def _from_markups(text: str, path: Path) -> np.ndarray:
    try:
        return np.array(
            [
                np.reshape(point["position"], 3) * _FROM[markup.get("coordinateSystem", "LPS")]
                for markup in json.loads(text)["markups"]
                for point in markup["controlPoints"]
                if point.get("positionStatus", "defined") == "defined"
            ],
            float,
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(f"{path}: not a Slicer markups file with control points") from None
