"""Points in LPS millimetres, from a table or from Slicer's markups files."""

import json
import re
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.tables import Table, parse_table, read_text
from respmotion.io.units import MILLIMETRES

MOST_POINTS = 10_000
_FROM = {"LPS": np.array([1.0, 1, 1]), "RAS": np.array([-1.0, -1, 1])}
_UNPLACED = ("undefined", "preview", "missing")
_SYSTEM = r"(?<![A-Z])([LR][AP][SI]|IJK|IEC)(?![A-Z])"
_SPELLED_OUT = r"(LEFT|RIGHT)[-_, ]+(ANTERIOR|POSTERIOR)[-_, ]+(SUPERIOR|INFERIOR)"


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
        axes, columns = "xyz", [0, 1, 2]
    else:
        axes = next((axes for axes in ("xyz", "lps", "ras") if table.find(axes[0]) is not None), "xyz")
        columns = [table.require(axis) for axis in axes]
    units = [table.unit(column, MILLIMETRES) for column in columns]
    # A unit that is written beside only one axis holds for all.
    stated = set(filter(None, units))
    if None in units and len(stated) > 1:
        raise InputError(f"{path}: the axes have different units, and one has none")
    shared = stated.pop() if stated else 1.0
    values = np.column_stack([table.numbers(c) * (unit or shared) for c, unit in zip(columns, units)])
    return values * _FROM[_system(table, columns) if axes == "xyz" else axes.upper()]


def _system(table: Table, columns: list[int]) -> str:
    """As the axes' names say, or a column of its own, or a remark; otherwise LPS."""
    listed = table.find(
        "coordinatesystem", "coordinates", "coords", "system", "space", "frame", "orientation"
    )
    for texts in (
        [table.names[column] for column in columns] if table.names else [],
        [] if listed is None else table.texts(listed),
        [remark for remark in table.remarks if _is_about_axes(remark, table.path)],
    ):
        text = re.sub(r"\b[LR][ap][si]\b", "", "\n".join(texts)).upper()  # Ras and Rai are people
        # Slicer numbers the systems in its older files.
        text = re.sub(
            r"COORDINATE ?SYSTEM *[=:] *([012])\b", lambda m: ("RAS", "LPS", "IJK")[int(m[1])], text
        )
        text = re.sub(_SPELLED_OUT, lambda match: "".join(word[0] for word in match.groups()), text)
        systems = set(re.findall(_SYSTEM, text))
        if len(systems) > 1 or systems - set(_FROM):
            raise InputError(
                f"{table.path}: names the coordinates {' and '.join(sorted(systems))}; "
                "call the columns l, p and s, or r, a and s"
            )
        if systems:
            return systems.pop()
    return "LPS"


def _is_about_axes(remark: str, path: Path) -> bool:
    """RAS is also a gene, and "right anterior superior" a segment of the liver."""
    if re.search(r"coord|\b(space|system|orientation|axes|convention|LPS)\b", remark, re.IGNORECASE):
        return True
    if re.search(r"(^\W*|\b(?i:in) |[(\[,] ?)(?i:RAS|LPS)\s*($|[)\],;.(\[]|[mc]m\b)", remark):
        return True
    if re.search(r"\bRAS\b", remark):
        raise InputError(
            f"{path}: a remark says RAS, but not whether of the coordinates; call the columns l, p and s, or r, a and s"
        )
    return False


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
                np.reshape(point["position"], 3)
                * _FROM[markup.get("coordinateSystem", "LPS")]
                * _unit_of(markup)
                for markup in json.loads(text)["markups"]
                for point in markup["controlPoints"]
                if point.get("positionStatus") not in _UNPLACED
            ],
            float,
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(f"{path}: not a Slicer markups file with control points, in a known unit") from None


def _unit_of(markup: dict) -> float:
    """Slicer writes a unit either alone, or as a code followed by its scheme and meaning."""
    unit = markup.get("coordinateUnits", "mm")
    return MILLIMETRES[unit if isinstance(unit, str) else unit[0]]
