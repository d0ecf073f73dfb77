"""What SimpleITK does not do for NIfTI: write frame by frame, and notice damage."""

import gzip
import math
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.shear import squared_grid
from respmotion.values import Grid
from respmotion.values.arrays import require_finite

_DATA_TYPES = {"u1": 2, "i2": 4, "i4": 8, "f4": 16, "f8": 64, "i1": 256, "u2": 512, "u4": 768}
_MM, _SECONDS, _SCANNER_SPACE = 2, 8, 1
_BLOCK = 2**24
# Both formats must name a space for other programs to place the voxels, so our files say in words if it is made up.
NO_ORIENTATION = "orientation unknown"


def nifti_header(grid: Grid, count: int, dtype: np.dtype, interval: float | None) -> bytes:
    """NIfTI-1 for `count` frames. The geometry is in the sform."""
    if count > 32767:
        raise InputError(f"NIfTI holds at most 32767 frames, not {count}; use --format nrrd")
    to_ras = np.column_stack([grid.steps[::-1].T, grid.origin]) * [[-1], [-1], [1]]
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 4, *grid.shape[::-1], count, 1, 1, 1)
    struct.pack_into("<2h", header, 70, _DATA_TYPES[dtype.str[1:]], 8 * dtype.itemsize)
    struct.pack_into("<8f", header, 76, 1, *grid.spacing[::-1], interval or 1, 0, 0, 0)
    struct.pack_into("<3f", header, 108, len(header), 1, 0)
    struct.pack_into("<B", header, 123, _MM | (_SECONDS if interval else 0))
    if not grid.oriented:
        struct.pack_into("<80s", header, 148, NO_ORIENTATION.encode())
    struct.pack_into("<2h", header, 252, 0, _SCANNER_SPACE)
    struct.pack_into("<12f", header, 280, *to_ras.ravel())
    struct.pack_into("<4s", header, 344, b"n+1")
    return bytes(header)


def require_whole_nifti(path: Path, header: dict[str, str]) -> None:
    """ITK silently reads missing data and NaNs as zeros."""
    voxels = math.prod(int(header[f"dim[{axis + 1}]"]) for axis in range(int(header["dim[0]"])))
    missing = voxels * int(header["bitpix"]) // 8
    floats = {16: "f4", 64: "f8"}.get(int(header["datatype"]))
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            order = "<" if file.read(4) == struct.pack("<i", 348) else ">"
            file.seek(int(float(header["vox_offset"])))
            while missing:
                block = file.read(min(missing, _BLOCK))
                if len(block) < min(missing, _BLOCK):
                    raise EOFError
                if floats:
                    require_finite(np.frombuffer(block, order + floats), path)
                missing -= len(block)
            file.read(1)  # gzip compares its checksum only on reaching the end
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the file is truncated or damaged") from None


def with_sform_shear(grid: Grid, header: dict[str, str]) -> Grid:
    """Converters keep a gantry's tilt in the sform, which ITK then passes over for the squared qform."""
    if header.get("sform_code") != str(_SCANNER_SPACE):
        return grid
    to_lps = np.array([header[f"srow_{axis}"].split() for axis in "xyz"], float) * [[-1], [-1], [1]]
    to_lps *= {1: 1e3, 3: 1e-3}.get(int(header["xyzt_units"]) & 7, 1)  # from metres or microns
    stated = replace(grid, origin=to_lps[:, 3], steps=to_lps[:, 2::-1].T)
    return grid if squared_grid(stated).shape == grid.shape else stated
