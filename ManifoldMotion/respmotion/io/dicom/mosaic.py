"""Siemens mosaics: one image tiled with all the slices of a sweep, described in a private header."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from respmotion.io.dicom.tags import Tags
from respmotion.values import Grid

_CSA_IMAGE_HEADER = 0x00291010


@dataclass(frozen=True)
class Tile:
    plane: Grid
    window: tuple[slice, slice]
    delay: float | None  # seconds after the image's acquisition time


def tiles(tags: Tags, whole: Grid) -> list[Tile]:
    header = tags.raw(_CSA_IMAGE_HEADER)
    header = header if isinstance(header, bytes) else b""
    counts, normal = _csa(header, "NumberOfImagesInMosaic"), _csa(header, "SliceNormalVector")
    gap = tags.number("SpacingBetweenSlices") or tags.number("SliceThickness")
    if not counts or not 0 < counts[0] <= min(whole.shape[1:]) or len(normal) != 3 or not gap:
        raise ValueError("a mosaic without the private header that places its slices")
    count, delays = int(counts[0]), _csa(header, "MosaicRefAcqTimes")
    across = math.ceil(math.sqrt(count))
    rows, columns = whole.shape[1] // across, whole.shape[2] // across
    # The header places the mosaic as if it were one large slice with the first tile's centre.
    origin = whole.to_points((0, (whole.shape[1] - rows) / 2, (whole.shape[2] - columns) / 2))
    found = []
    for n in range(count):
        top, left = n // across * rows, n % across * columns
        plane = Grid((1, rows, columns), origin + n * abs(gap) * np.array(normal), whole.steps)
        delay = delays[n] / 1000 if len(delays) >= count else None
        found.append(Tile(plane, (slice(top, top + rows), slice(left, left + columns)), delay))
    return found


def _csa(header: bytes, name: str) -> list[float]:
    """An entry is a 64-byte name and five 4-byte fields, then items of text, each behind a 16-byte head."""
    start = header.find(name.encode() + b"\0")
    if start < 0:
        return []
    values, cursor = [], start + 84
    for _ in range(struct.unpack_from("<I", header, start + 76)[0]):
        length = struct.unpack_from("<I", header, cursor + 4)[0]
        if text := header[cursor + 16 : cursor + 16 + length].split(b"\0")[0].strip():
            values.append(float(text))
        cursor += 16 + (length + 3) // 4 * 4
    return values
