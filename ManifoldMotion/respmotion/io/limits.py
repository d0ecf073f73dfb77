"""Sizes past which input is refused from its headers, before any pixel is loaded."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from respmotion.errors import InputError

MOST_SLICES = 200_000
MOST_FRAMES = 2000
LARGEST_SIDE = 4096
MOST_VOXELS = 2**33
LARGEST_TEXT = 2**28


def require_size(shape: Sequence[int], what: object) -> None:
    """`shape` ends with rows and columns."""
    if (
        max(shape[-2:]) > LARGEST_SIDE
        or math.prod(shape[:-2]) > MOST_SLICES
        or math.prod(shape) > MOST_VOXELS
    ):
        raise InputError(
            f"{what}: {' x '.join(map(str, reversed(shape)))} is past the limits of {LARGEST_SIDE} pixels "
            f"a side, {MOST_SLICES} slices and {MOST_VOXELS / 1e9:.1f} billion voxels"
        )


def require_room(folder: Path, size: float, what: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(f"{what} need {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free")
