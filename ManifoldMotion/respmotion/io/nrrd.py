"""Sequences in NRRD files, read a frame at a time, since ultrasound is too long to hold twice in memory."""

import gzip
import re
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from respmotion.errors import InputError


def frame_reader(
    path: Path, count: int, shape: tuple[int, ...], dtype: np.dtype
) -> Callable[[int], np.ndarray] | None:
    """None unless whole frames follow one another in the file."""
    with path.open("rb") as source:
        header, blank, _ = source.read(2**20).partition(b"\n\n")
        fields = dict(re.findall(rb"^([a-z ]+): *(.*?) *$", header, re.MULTILINE))
        plain = (
            not {b"data file", b"datafile", b"byte skip", b"line skip"} & set(fields)
            and fields.get(b"endian") != b"big"
        )
        in_order = fields.get(b"kinds", b"").endswith(b" list") and fields.get(b"dimension") == b"4"
        if not (blank and plain and in_order and fields.get(b"encoding") in (b"raw", b"gzip", b"gz")):
            return None
        start, size = source.seek(len(header) + 2), int(np.prod(shape)) * dtype.itemsize
        if fields[b"encoding"] == b"raw":
            file: IO[bytes] = path.open("rb")
        else:
            file, start = tempfile.TemporaryFile(), 0  # noqa: SIM115
            try:
                with gzip.open(source) as unpacked:
                    file.writelines(unpacked.read(size) for _ in range(count))
                    if unpacked.read(1):  # gzip compares its checksum only on reaching the end
                        raise EOFError
            except (EOFError, gzip.BadGzipFile, zlib.error):
                file.truncate(0)
    lock = threading.Lock()

    def read(frame: int) -> np.ndarray:
        with lock:
            file.seek(start + frame * size)
            return np.frombuffer(file.read(size), dtype).reshape(shape)

    weakref.finalize(read, file.close)
    if file.seek(0, 2) < start + count * size:
        raise InputError(f"{path}: truncated or not a valid image")
    return read
