"""Our volumes as DICOM series that belong with their source: same patient, study and frame of reference."""

import contextlib
import hashlib
import warnings
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import CTImageStorage, MRImageStorage, generate_uid

from respmotion.errors import InputError
from respmotion.io.dicom.folder import read_dicom_folder
from respmotion.io.dicom.writing import decimals, write_slice
from respmotion.io.ledger import record_files
from respmotion.values import SliceScan, Volume
from respmotion.values.arrays import as_type
from respmotion.version import VERSION

_SAME_PLACE_MM = 0.2
_SKETCH_PIXELS = 1000  # whose noise tells one image from another in the same breathing state
_FLOAT_ERROR = 1e-6  # relative, of a division in single precision
# Copied, or written empty, as the standard's type 2 asks.
_REQUIRED = "PatientName PatientID PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime StudyID"
_REQUIRED += (
    " ReferringPhysicianName AccessionNumber FrameOfReferenceUID PositionReferenceIndicator PatientPosition"
)
_BY_MODALITY = {"CT": "KVP", "MR": "ScanOptions MRAcquisitionType RepetitionTime EchoTime EchoTrainLength"}
# Copied if present. Planning systems choose a CT's density table by its scanner.
_OPTIONAL = "SpecificCharacterSet IssuerOfPatientID StudyDescription BodyPartExamined Manufacturer"
_OPTIONAL += (
    " ManufacturerModelName StationName MagneticFieldStrength ConvolutionKernel WindowCenter WindowWidth"
)


def file_holding(folder: Path, scan: SliceScan) -> Path:
    """A file of `scan`, if the folder holds every one of its images. One would not do: it may be blank."""
    originals = [_Originals(position.images) for position in scan.positions]
    wanted = Counter((p, digest) for p, own in enumerate(originals) for digest in own.digests)
    origins = np.array([position.plane.origin for position in scan.positions])
    found = read_dicom_folder(folder)
    for patient in dict.fromkeys(series.key.patient for series in found.series):
        missing, files = wanted.copy(), []
        for piece in (p for series in found.series if series.key.patient == patient for p in series.slices):
            for p in np.flatnonzero(np.linalg.norm(origins - piece.plane.origin, axis=1) < _SAME_PLACE_MM):
                image = piece.load().astype(scan.positions[p].images.dtype)
                if missing[key := (int(p), originals[p].digest_for(image))] > 0:
                    missing[key] -= 1
                    files.append((image.min() == image.max(), piece.file))
        if not missing.total() and not patient.differs_from(scan.patient):
            record_files(file for _, file in files)
            return min(files)[1]  # a blank image may be from any series
    if found.series and all(series.key.patient.differs_from(scan.patient) for series in found.series):
        raise InputError("--dicom-of is of another patient than the scan that was reconstructed")
    raise InputError(f"{folder}: does not hold the DICOM scan that this reconstruction was made from")


class _Originals:
    """Recognises the images from which a position's stored ones came, whose brightness may have been evened out."""

    def __init__(self, stored: np.ndarray) -> None:
        self._stored, self.digests = stored, list(map(_digest, stored))
        self._sketches = np.array(list(map(_sketch, stored)))

    def digest_for(self, image: np.ndarray) -> bytes:
        """That of the stored image which came from this one; if there is none, its own."""
        own = _digest(image)
        if own in self.digests or image.shape != self._stored.shape[1:]:
            return own
        nearest = int((self._sketches @ _sketch(image)).argmax())
        return self.digests[nearest] if _differ_by_a_gain(image, self._stored[nearest]) else own


def _sketch(image: np.ndarray) -> np.ndarray:
    pixels = image.ravel()[:: image.size // _SKETCH_PIXELS + 1].astype(float)
    return pixels / (np.linalg.norm(pixels) or 1)


def _differ_by_a_gain(image: np.ndarray, stored: np.ndarray) -> bool:
    """Whether one positive factor gives every pixel of `stored`, to within the rounding of its type."""
    if stored[image == 0].any():
        return False
    values, scaled = (own[image != 0].astype(float) for own in (image, stored))
    low, high = scaled - _FLOAT_ERROR * abs(scaled), scaled + _FLOAT_ERROR * abs(scaled)
    if stored.dtype.kind in "iu":
        limits = np.iinfo(stored.dtype)
        low = np.where(scaled == limits.min, -np.inf, low - 0.5)
        high = np.where(scaled == limits.max, np.inf, high + 0.5)
    least, most = np.sort([low / values, high / values], axis=0)
    return bool(len(values) and 0 < least.max() <= most.min())


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()


class DerivedSeries:
    """Writes any number of series that were derived from the one that `source` belongs to."""

    def __init__(self, source: Path | None) -> None:
        if source is None:
            raise InputError("--dicom needs DICOM input, whose patient and study the new series joins")
        self.source = pydicom.dcmread(source, stop_before_pixels=True, force=True)
        if self.source.get("Modality") not in _BY_MODALITY:
            raise InputError("--dicom writes CT and MR only")
        self._missing_uids = {
            name: generate_uid(None) for name in ("StudyInstanceUID", "FrameOfReferenceUID")
        }

    def write(self, folder: Path, volume: Volume, description: str, method: str, number: int = 0) -> None:
        folder.mkdir(parents=True)
        with warnings.catch_warnings(action="ignore"):  # pydicom's remarks quote header text
            header = self._header(description, method, number)
            pixels = _stored(volume.voxels, header)
            header.SliceThickness = decimals(abs(volume.grid.steps[0] @ volume.grid.normal))[0]
            for k, image in enumerate(pixels):
                write_slice(
                    folder / f"{k + 1:04}.dcm", header, volume.grid.plane(k), image, InstanceNumber=k + 1
                )

    def _header(self, description: str, method: str, number: int) -> Dataset:
        source, header, now = self.source, Dataset(), datetime.now()
        for name in f"{_REQUIRED} {_BY_MODALITY[source.Modality]} Manufacturer".split():
            setattr(header, name, None)
        for name in f"{_REQUIRED} {_BY_MODALITY[source.Modality]} {_OPTIONAL}".split():
            with contextlib.suppress(KeyError, ValueError):
                if not source[name].is_empty:
                    header.add(source[name])
        for name, uid in self._missing_uids.items():
            setattr(header, name, header.get(name) or uid)
        header.Modality, header.SeriesInstanceUID = source.Modality, generate_uid(None)
        header.SeriesNumber = int(source.get("SeriesNumber") or 0) % 10**6 * 100 + 1000 + number
        header.SeriesDescription, header.DerivationDescription = (
            description,
            f"{method}; respmotion {VERSION}",
        )
        header.SeriesDate = header.ContentDate = f"{now:%Y%m%d}"
        header.SeriesTime = header.ContentTime = f"{now:%H%M%S}"
        if "BodyPartExamined" not in header:
            header.Laterality = None
        if source.Modality == "CT":
            header.SOPClassUID, header.ImageType = CTImageStorage, ["DERIVED", "SECONDARY", "AXIAL"]
            header.AcquisitionNumber = None
        else:
            header.SOPClassUID, header.ImageType = MRImageStorage, ["DERIVED", "SECONDARY", "OTHER"]
            header.ScanningSequence, header.SequenceVariant, header.ScanOptions = "RM", "NONE", None
        return header


def _stored(voxels: np.ndarray, header: Dataset) -> np.ndarray:
    """Whole numbers as they are; anything that they would spoil, through a slope."""
    largest = float(abs(voxels).max())
    slope = (
        1.0 if largest <= 32767 and (largest >= 200 or header.Modality == "CT") else largest / 32000 or 1.0
    )
    if slope != 1 or header.Modality == "CT":
        header.RescaleSlope, header.RescaleIntercept = decimals(slope)[0], "0"
        header.RescaleType = "HU" if header.Modality == "CT" else "US"
    return as_type(voxels / np.float32(slope), np.int16)
