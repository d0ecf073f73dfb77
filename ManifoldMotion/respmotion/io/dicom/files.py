"""One DICOM file as loose slices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom

from respmotion.errors import InputError, one_line
from respmotion.io.dicom.kinds import ImageKind, kind_of
from respmotion.io.dicom.mosaic import tiles
from respmotion.io.dicom.phases import breathing_phases
from respmotion.io.dicom.pixels import Pixels, rescale_of
from respmotion.io.dicom.tags import Tags, frame_tags
from respmotion.io.ordering import Stamps
from respmotion.io.slices import LooseSlice
from respmotion.values import Grid
from respmotion.values.patient import Patient

# ContentTime is not among these: scanners put the time of reconstruction there.
_CLOCKS = ("FrameAcquisitionDateTime", "FrameReferenceDateTime", "AcquisitionDateTime", "AcquisitionTime")
_IDENTITY = ("PatientID", "PatientName", "PatientBirthDate", "FrameOfReferenceUID")
_patient = lru_cache(maxsize=8)(Patient.of)


class SeriesKey(NamedTuple):
    """Images are sorted together only if all of this agrees."""

    uid: str
    kind: ImageKind
    patient: Patient  # anonymisers may give several patients one series UID


@dataclass(frozen=True, slots=True)
class SeriesLabel:
    number: str
    description: str
    modality: str


@dataclass(frozen=True, slots=True)
class DicomFile:
    instance: str
    label: SeriesLabel
    slices: list[tuple[SeriesKey, LooseSlice]]


class DamagedFile(InputError):
    def __init__(self, message: str, series_uid: str = "") -> None:
        super().__init__(message)
        self.series_uid = series_uid


def read_dicom_file(file: Path) -> DicomFile | None:
    """None if the file is not a greyscale DICOM image with a place in the patient."""
    with file.open("rb") as stream:
        start = stream.read(132)
        if start[128:] != b"DICM" and start[:2] != b"\x08\x00":
            return None
        stream.seek(0)
        uid = ""
        try:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            top = Tags([dataset])
            uid = top.text("SeriesInstanceUID")
            if not top.text("PhotometricInterpretation").startswith("MONOCHROME"):
                kind = dataset.file_meta.get("MediaStorageSOPClassUID")
                if start[128:] == b"DICM" and not stream.peek(1) and (not kind or _is_image_or_cut(kind)):
                    raise EOFError
                return None
            frames = frame_tags(dataset)
            pixels = Pixels.locate(dataset, frames[0], stream, file)
            if not all(tags.text("ImagePositionPatient") for tags in frames):
                return None
            if len(frames) != pixels.shape[0]:
                raise ValueError("its frames have no positions of their own")
            patient = _patient(*map(top.text, _IDENTITY))
            slices = [
                (SeriesKey(uid, kind_of(tags), patient), piece)
                for n, tags in enumerate(frames)
                for piece in _slices(tags, pixels, n)
            ]
            return DicomFile(top.text("SOPInstanceUID"), _label(top), slices)
        except Exception as error:  # pydicom meets damage with almost any exception
            cut = isinstance(error, EOFError) or not stream.peek(1)
            cause = "the file is truncated" if cut else f"not readable: {one_line(error)[:200]}"
            raise DamagedFile(f"{file}: {cause}", uid) from None


def _is_image_or_cut(kind: pydicom.uid.UID) -> bool:
    return "Image Storage" in kind.name or (kind.name == kind and "1.2.840.10008.5.1.4.1.1.".startswith(kind))


def _label(tags: Tags) -> SeriesLabel:
    return SeriesLabel(*map(tags.text, ("SeriesNumber", "SeriesDescription", "Modality")))


def _slices(tags: Tags, pixels: Pixels, frame: int) -> list[LooseSlice]:
    geometry = map(tags.text, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    plane = _plane(*geometry, abs(tags.number("SliceThickness") or 1.0), pixels.shape[1:])
    rescale, stamps = rescale_of(tags), _stamps(tags, frame / pixels.shape[0])
    whole = LooseSlice(
        pixels.file, plane, pixels.rescaled_type(rescale), partial(pixels.load, frame, rescale), stamps
    )
    if "MOSAIC" not in tags.text("ImageType"):
        return [whole]
    start = stamps.clocks.get("AcquisitionTime")
    pieces = []
    for tile in tiles(tags, plane):
        if start is not None and tile.delay is not None:
            stamps = replace(stamps, clocks={"AcquisitionTime + MosaicRefAcqTimes": start + tile.delay})
        pieces.append(replace(whole, plane=tile.plane, load=partial(whole.load, tile.window), stamps=stamps))  # type: ignore[call-arg]
    return pieces


@lru_cache(maxsize=4096)
def _plane(position: str, orientation: str, spacing: str, thickness: float, shape: tuple[int, int]) -> Grid:
    origin, cosines, pixel = (np.array(text.split("\\"), float) for text in (position, orientation, spacing))
    across, down = cosines.reshape(2, 3)
    steps = [np.cross(across, down) * thickness, down * pixel[0], across * pixel[1]]
    return Grid((1, *shape), origin, np.array(steps))


def _stamps(tags: Tags, place_in_file: float) -> Stamps:
    def present(read: Callable[[str], float | None], *names: str) -> Iterable[tuple[str, float]]:
        return [(name, value) for name in names if (value := read(name)) is not None]

    counters = dict(present(tags.binary, "TemporalPositionIndex"))
    counters.update(present(tags.number, "TemporalPositionIdentifier"))
    counters.update((name, n + place_in_file) for name, n in present(tags.number, "InstanceNumber"))
    # In an ungated dynamic series TriggerTime counts from the start; in a gated one, from the heartbeat.
    gated = (
        tags.number("NominalInterval")
        or tags.number("HeartRate")
        or "CG" in tags.text("ScanOptions").split("\\")
    )
    elapsed = {name: ms / 1000 for name, ms in present(tags.number, "TriggerTime") if not gated}
    return Stamps(dict(present(tags.clock, *_CLOCKS)), elapsed, counters, breathing_phases(tags))
