"""Files kept inside the scene, as the bytes of one volume node, so that a saved scene needs nothing else."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import slicer
import vtk

from respmotion.errors import InputError
from respmotion_slicer.scene import Node

_INDEX = "RespiratoryMotion.Files"
_VERSION = 1
_SIDE = 512  # each file starts on a row, which keeps its numbers aligned


def keep_files(node: Node, folder: Path, names: Sequence[str]) -> None:
    sizes = [(folder / name).stat().st_size for name in names]
    starts = np.cumsum([0, *(math.ceil(size / _SIDE) * _SIDE for size in sizes)]).tolist()
    image = vtk.vtkImageData()
    image.SetDimensions(_SIDE, _SIDE, math.ceil(starts[-1] / _SIDE**2))
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    node.SetAndObserveImageData(image)
    data = slicer.util.arrayFromVolume(node).reshape(-1)
    data[:] = 0
    for name, start, size in zip(names, starts, sizes):
        with (folder / name).open("rb") as file:
            file.readinto(data[start : start + size])
    node.SetAttribute(
        _INDEX, json.dumps({"format_version": _VERSION, "files": dict(zip(names, zip(starts, sizes)))})
    )


def kept_files(node: Node) -> dict[str, np.ndarray]:
    """The bytes of each, which share the node's memory."""
    if node.GetImageData() is None:
        raise InputError("the scene was saved without the data of its reconstruction; align the scan again")
    index, data = json.loads(node.GetAttribute(_INDEX)), slicer.util.arrayFromVolume(node).reshape(-1)
    if index["format_version"] > _VERSION:
        raise InputError("the scene needs a newer version of RespiratoryMotion")
    return {name: data[start : start + size] for name, (start, size) in index["files"].items()}


def write_files(node: Node, folder: Path) -> None:
    for name, data in kept_files(node).items():
        file = (folder / name).resolve()
        if not file.is_relative_to(folder.resolve()):
            raise InputError("the reconstruction in the scene is damaged")
        file.parent.mkdir(parents=True, exist_ok=True)
        data.tofile(file)
