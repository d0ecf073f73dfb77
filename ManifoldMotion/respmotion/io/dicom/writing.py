"""Classic single-frame DICOM images."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, ExplicitVRLittleEndian, generate_uid

from respmotion.values import Grid


def decimals(values: Any) -> list[str]:
    """DICOM allows a decimal 16 characters."""
    return [f"{value + 0.0:.9g}" for value in np.ravel(values)]


def write_slice(file: Path, header: Dataset, plane: Grid, pixels: np.ndarray, **tags: Any) -> None:
    """Adds geometry, 16-bit `pixels` and `tags` to `header`, which a series' slices can share, and saves it."""
    image: dict[str, Any] = {
        "SOPInstanceUID": generate_uid(None),
        "ImagePositionPatient": decimals(plane.origin),
        "ImageOrientationPatient": decimals(plane.directions[:0:-1]),
        "PixelSpacing": decimals(plane.spacing[1:]),
        "Rows": plane.shape[1],
        "Columns": plane.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    for keyword, value in (image | tags).items():
        setattr(header, keyword, value)
    header.add_new("PixelData", "OW", pixels.astype(pixels.dtype.newbyteorder("<")).tobytes())
    meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength = 0
    meta.FileMetaInformationVersion = b"\0\1"
    meta.MediaStorageSOPClassUID = header.SOPClassUID
    meta.MediaStorageSOPInstanceUID = header.SOPInstanceUID
    meta.TransferSyntaxUID = ExplicitVRLittleEndian
    meta.ImplementationClassUID = PYDICOM_IMPLEMENTATION_UID
    header.file_meta, header.preamble = meta, bytes(128)
    with file.open("xb") as stream:
        pydicom.dcmwrite(stream, header)
