"""A file's pixels, read only when they are needed."""

import math
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from respmotion.errors import InputError
from respmotion.io.dicom.tags import Tags
from respmotion.io.itk_paths import itk_dicom_path
from respmotion.io.limits import require_size
from respmotion.values.arrays import as_type

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_HEAD_BYTES = {ImplicitVRLittleEndian: 8, ExplicitVRLittleEndian: 12}
type Rescale = tuple[float, float]


@dataclass(frozen=True, slots=True, eq=False)
class Pixels:
    file: Path
    shape: tuple[int, int, int]
    stored: np.dtype
    bits: int
    offset: int | None  # None where a codec is needed
    first_rescale: Rescale

    @classmethod
    def locate(cls, dataset: Dataset, first: Tags, stream: BinaryIO, file: Path) -> "Pixels":
        """`stream` stands where the header ended."""
        syntax, offset = dataset.file_meta.get("TransferSyntaxUID", ImplicitVRLittleEndian), None
        shape = (int(first.number("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        require_size(shape, file)
        stored = np.dtype(f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}")
        if syntax in _HEAD_BYTES:
            offset = stream.tell() + _HEAD_BYTES[syntax]
            end = offset + math.prod(shape) * stored.itemsize
            if stream.read(4) != _PIXEL_DATA or os.fstat(stream.fileno()).st_size < end:
                raise EOFError
        return cls(
            file, shape, stored, dataset.get("BitsStored", 8 * stored.itemsize), offset, rescale_of(first)
        )

    def rescaled_type(self, rescale: Rescale) -> np.dtype:
        if rescale == (1, 0):
            return self.stored
        slope, intercept = rescale
        whole = slope == 1 and intercept.is_integer() and 2**self.bits + abs(intercept) < 2**15
        return np.dtype(np.int16 if whole else np.float32)

    def load(self, frame: int, rescale: Rescale, window: tuple[slice, ...] = ()) -> np.ndarray:
        if self.offset is None:
            values = _decoded(self)[frame]
        else:
            count = self.shape[1] * self.shape[2]
            values = np.fromfile(
                self.file, self.stored, count, offset=self.offset + frame * count * self.stored.itemsize
            )
            if spare := 8 * self.stored.itemsize - self.bits:
                values = (values << spare) >> spare
        values = values.reshape(self.shape[1:])[window]
        if rescale == (1, 0):
            return values
        return (values * np.float32(rescale[0]) + np.float32(rescale[1])).astype(self.rescaled_type(rescale))


def rescale_of(tags: Tags) -> Rescale:
    slope, intercept = tags.number("RescaleSlope") or 1.0, tags.number("RescaleIntercept") or 0.0
    if not math.isfinite(slope + intercept):
        raise ValueError("its rescale slope or intercept is NaN")
    return slope, intercept


@lru_cache(maxsize=2)
def _decoded(pixels: Pixels) -> np.ndarray:
    """Stored values. SimpleITK has the codecs that Slicer's pydicom lacks, but gives all frames one rescale."""
    try:
        with itk_dicom_path(pixels.file) as name:
            image = sitk.ReadImage(name, imageIO="GDCMImageIO")
    except RuntimeError:
        raise InputError(f"{pixels.file}: truncated, or compressed in a way that cannot be decoded") from None
    slope, intercept = pixels.first_rescale
    return as_type((sitk.GetArrayFromImage(image).reshape(pixels.shape) - intercept) / slope, pixels.stored)
