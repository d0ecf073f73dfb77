"""Inputs in the scene or in the DICOM database, as files that the command reads."""

from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import slicer

from respmotion.errors import InputError
from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.values import Volume, VolumeSeries
from respmotion.values.patient import Patient
from respmotion_slicer.geometry import mask_of, points_of, to_world, volumes_of
from respmotion_slicer.scene import Node, browser_of, sequence_of
from respmotion_slicer.state import DicomSeries, Source

_SECONDS = {"s": 1.0, "ms": 1e-3}
_NOT_CLOCKS = ("EchoTime", "RepetitionTime")  # frames that Slicer tells apart by these are in ms too
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # of red, green and blue, as in DICOM's YBR


class Staged(NamedTuple):
    path: Path
    times: np.ndarray | None = None  # that the files could not hold


def staged(source: Source, folder: Path) -> Staged:
    """Files are used where they are; anything else is written into `folder`."""
    if isinstance(source, str | Path):
        return Staged(Path(source).expanduser().absolute())
    folder.mkdir()
    if isinstance(source, DicomSeries):
        if not (files := slicer.dicomDatabase.filesForSeries(source.uid)):
            raise InputError("the series is not in this computer's DICOM database")
        (folder / "series.dicomlist").write_text("\n".join(files), encoding="utf-8")
        return Staged(folder / "series.dicomlist")
    return _written(*_frames(source), folder)


def require_one_patient(sources: list[Source]) -> None:
    """A staged node names no patient, but Slicer files whatever it loads from DICOM under one."""
    tree, patients = slicer.mrmlScene.GetSubjectHierarchyNode(), []
    for node in (source for source in sources if isinstance(source, slicer.vtkMRMLNode)):
        browser = browser_of(node) if node.IsA("vtkMRMLSequenceNode") else None
        item = tree.GetItemByDataNode((browser and browser.GetProxyNode(node)) or node)
        patient = item and tree.GetItemAncestorAtLevel(item, "Patient")
        number = tree.GetItemUID(patient, "DICOM") if patient else ""
        if not number.startswith("Patient-"):  # as Slicer makes one up for files that have none
            patients.append(Patient.of(number, "", "", ""))
    if any(a.differs_from(b) for a, b in combinations(patients, 2)):
        raise InputError("the inputs belong to different patients in the Data module")


def staged_mask(node: Node, folder: Path) -> Path:
    """One mask, or one a frame if the node shows a sequence."""
    folder.mkdir()
    sequence = sequence_of(node)
    items, world = _items(sequence) if sequence else [node], to_world(node)
    return _written([mask_of(item, world) for item in items], None, folder).path


def staged_target(node: Node, folder: Path) -> tuple[Path, Path | None]:
    """Its points; or the centre of a mask, and that mask."""
    mask = None
    if node.IsA("vtkMRMLMarkupsNode"):
        points = points_of(node)
    else:
        drawn = mask_of(node, to_world(node))
        if not drawn.voxels.any():
            raise InputError("the label map is empty")
        points = drawn.grid.to_points(np.argwhere(drawn.voxels).mean(0))[None]
        mask = _written([Volume((drawn.voxels != 0).astype(np.uint8), drawn.grid)], None, folder).path
    write_table(folder / "points.csv", dict(zip("xyz", points.T)))
    return folder / "points.csv", mask


def _items(sequence: Node) -> list[Node]:
    return [sequence.GetNthDataNode(n) for n in range(sequence.GetNumberOfDataNodes())]


def _frames(node: Node) -> tuple[list[Volume], np.ndarray | None]:
    if node.GetClassName() == "vtkMRMLMultiVolumeNode":
        frames = volumes_of(node, to_world(node))
        return frames, _labelled_times(node, len(frames))
    if not (sequence := sequence_of(node)):
        raise InputError("the input is a single volume, and not part of a sequence")
    if sequence.GetDataNodeClassName() not in ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"):
        raise InputError("the input sequence does not hold images")
    browser = browser_of(sequence)
    world = to_world(node if node is not sequence else browser and browser.GetProxyNode(sequence))
    return [_grey(volumes_of(item, world)) for item in _items(sequence)], _times_of(sequence)


def _grey(channels: list[Volume]) -> Volume:
    """Ultrasound and video are often stored in colour, though they are grey. Any opacity channel is dropped."""
    first = channels[0]
    if len(channels) > 1 and (len(channels) > 4 or first.voxels.dtype.kind != "u"):
        raise InputError("the input sequence holds vectors, and not grey or colour images")
    if len(channels) < 3:
        return first
    luma = sum(weight * channel.voxels for weight, channel in zip(_LUMA, channels))
    return Volume(np.rint(luma).astype(first.voxels.dtype), first.grid)


def _times_of(sequence: Node) -> np.ndarray | None:
    """Slicer's readers keep them in the index, in an attribute of the sequence, or in an attribute of each frame."""
    count = sequence.GetNumberOfDataNodes()
    found = (
        _times(list(map(sequence.GetNthIndexValue, range(count))), sequence.GetIndexUnit(), count),
        _labelled_times(sequence, count),
        _times([item.GetAttribute("DICOM.triggerTime") or "" for item in _items(sequence)], "ms", count),
    )
    return next((times for times in found if times is not None), None)


def _labelled_times(node: Node, count: int) -> np.ndarray | None:
    labels, tag, unit = (
        node.GetAttribute(f"MultiVolume.{name}") or ""
        for name in ("FrameLabels", "FrameIdentifyingDICOMTagName", "FrameIdentifyingDICOMTagUnits")
    )
    return None if tag in _NOT_CLOCKS else _times(labels.split(","), unit, count)


def _times(labels: list[str], unit: str, count: int) -> np.ndarray | None:
    try:
        times = np.array(labels, float) * _SECONDS[unit]
    except (KeyError, ValueError):
        return None
    return times - times[0] if len(times) == count and (np.diff(times) > 0).all() else None


def _written(frames: list[Volume], times: np.ndarray | None, folder: Path) -> Staged:
    first = frames[0]
    if all(f.grid.matches(first.grid) and f.voxels.dtype == first.voxels.dtype for f in frames):
        write_sequence(folder / "frames.seq.nrrd", VolumeSeries(len(frames), frames.__getitem__, times))
        return Staged(folder / "frames.seq.nrrd")
    from respmotion.io.images import write_volume

    for number, frame in enumerate(frames):
        write_volume(folder / f"{number}.nrrd", frame)
    return Staged(folder, times)
