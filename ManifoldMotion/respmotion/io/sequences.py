"""4D files, written frame by frame so that their size never has to fit in memory."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.limits import require_room
from respmotion.io.nifti import NO_ORIENTATION, nifti_header
from respmotion.io.shear import squared_grid, squared_volume
from respmotion.parallel import stream
from respmotion.values import Grid, Volume, VolumeSeries

ENDINGS = {"nrrd": ".seq.nrrd", "nifti": ".nii.gz"}
_NRRD_TYPES = {"float32": "float", "float64": "double"}


def write_sequence(
    path: Path, series: VolumeSeries, index: str = "frame", numbers: Sequence[int] = ()
) -> None:
    """The index is time where the frames have distinct times, and otherwise `numbers` under the name `index`."""
    first = series[0]
    grid, dtype = first.grid, first.voxels.dtype.newbyteorder("<")
    require_room(path.parent, len(series) * first.voxels.nbytes, f"{len(series)} frames")
    times = series.times if series.times is not None and (np.diff(series.times) > 1e-6).all() else None
    nifti = path.name.lower().endswith(ENDINGS["nifti"])
    if nifti:
        interval = float(np.diff(times).mean()) if times is not None and len(times) > 1 else None
        header = nifti_header(squared_grid(grid), len(series), dtype, interval)
    elif times is None:
        header = _nrrd_header(grid, dtype, index, "", list(numbers or range(len(series))))
    else:
        header = _nrrd_header(grid, dtype, "time", "s", times.round(6).tolist())

    def packed(data: bytes) -> bytes:
        # A gzip file may hold many members, so frames are compressed side by side.
        return gzip.compress(data, 1, mtime=0) if nifti else data

    def frame(number: int) -> bytes:
        volume = series[number] if number else first
        if not volume.grid.matches(grid):
            raise InputError(f"frame {number} is on another grid than frame 0, so they cannot share a file")
        if nifti:
            volume = squared_volume(Volume(volume.voxels, grid))
        return packed(volume.voxels.astype(dtype, copy=False).tobytes())

    with path.open("xb") as file:
        file.write(packed(header))
        file.writelines(stream(frame, range(len(series)), "Writing volumes"))


def _nrrd_header(grid: Grid, dtype: np.dtype, index: str, unit: str, values: Sequence[float]) -> bytes:
    def vector(numbers: np.ndarray) -> str:
        return "(" + ",".join(f"{number + 0.0:.12g}" for number in numbers) + ")"

    lines = [
        "NRRD0005",
        f"type: {_NRRD_TYPES.get(dtype.name, dtype.name)}",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, grid.shape[::-1]))} {len(values)}",
        f"space directions: {' '.join(map(vector, grid.steps[::-1]))} none",
        "kinds: domain domain domain list",
        f'labels: "" "" "" "{index}"',
        f'units: "" "" "" "{unit}"',
        "endian: little",
        "encoding: raw",
        f"space origin: {vector(grid.origin)}",
        "axis 3 index type:=numeric",
        f"axis 3 index values:={' '.join(map(str, values))}",
    ]
    if not grid.oriented:
        lines.append(f"ITK_FileNotes:={NO_ORIENTATION}")
    return ("\n".join(lines) + "\n\n").encode()
