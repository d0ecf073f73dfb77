"""Values as named arrays in .npz files, which cannot run code."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.values import Grid, SlicePosition, SliceScan, Timing
from respmotion.values.patient import Patient

type Arrays = dict[str, np.ndarray]


def write_archive(path: Path, arrays: Mapping[str, Any], version: int) -> None:
    with path.open("xb") as file:
        try:
            np.savez(file, format_version=version, **arrays)
        except BaseException:
            file.close()
            path.unlink()
            raise


def read_archive(data: bytes | np.ndarray, newest: int) -> Arrays:
    stream = io.BytesIO(bytes(data))
    try:
        # numpy reads no further than an array's header says, and so may never reach its checksum.
        with zipfile.ZipFile(stream) as members:
            damaged = members.testzip()
    except (RuntimeError, zlib.error):  # damage made it look encrypted or compressed
        damaged = "its index"
    if damaged:
        raise InputError(f"{damaged} is damaged")
    stream.seek(0)
    with np.load(stream) as archive:
        arrays = dict(archive)
    if arrays["format_version"] > newest:
        raise InputError(f"format version {arrays['format_version']} needs a newer respmotion")
    return arrays


@contextmanager
def opening(what: str, where: object) -> Iterator[None]:
    """Any damage to stored data becomes one message."""
    try:
        yield
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{where}: {what} cannot be opened ({error})") from None


def scan_as_arrays(scan: SliceScan) -> dict[str, Any]:
    planes, timing = [position.plane for position in scan.positions], scan.timing
    arrays = {
        "position": scan.position_of,
        "stacks": [position.stack for position in scan.positions],
        "origins": [plane.origin for plane in planes],
        "steps": [plane.steps for plane in planes],
        "oriented": planes[0].oriented,
        "about": [timing.kind, timing.source, scan.modality, *scan.notes],
        "patient": scan.patient.for_storing(),
    }
    arrays |= {f"images{p}": position.images for p, position in enumerate(scan.positions)}
    return arrays | {
        name: v for name, v in (("time", timing.times), ("start", timing.start)) if v is not None
    }


def scan_from_arrays(arrays: Arrays) -> SliceScan:
    positions = []
    for p, (stack, origin, steps) in enumerate(zip(arrays["stacks"], arrays["origins"], arrays["steps"])):
        images, frames = arrays[f"images{p}"], np.flatnonzero(arrays["position"] == p)
        plane = Grid((1, *images.shape[1:]), origin, steps, bool(arrays.get("oriented", True)))
        positions.append(SlicePosition(plane, images, frames, int(stack)))
    kind, source, modality, *notes = arrays["about"].tolist()
    start = float(arrays["start"]) if "start" in arrays else None
    timing = Timing(kind, source, arrays.get("time"), start)
    patient = Patient(*map(str, arrays.get("patient", ())))
    return SliceScan(tuple(positions), timing, modality, tuple(notes), patient)
