"""NRRD, NIfTI and MetaImage files, through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from respmotion.errors import InputError
from respmotion.io.itk_paths import itk_path
from respmotion.io.ledger import record_files
from respmotion.io.limits import require_size
from respmotion.io.memory import require_memory
from respmotion.io.nifti import NO_ORIENTATION, require_whole_nifti, with_sform_shear
from respmotion.io.nrrd import frame_reader
from respmotion.io.shear import squared_field, squared_volume
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries
from respmotion.values.arrays import require_finite
from respmotion.values.itk import grid_of, to_itk

_NIFTI = "NiftiImageIO"
_FORMATS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".nii": _NIFTI,
    ".nii.gz": _NIFTI,
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
VOLUME_ENDINGS = {"nrrd": ".nrrd", "nifti": ".nii.gz"}
_SECONDS = {b"s": 1.0, b"ms": 1e-3}


@dataclass(frozen=True)
class ImageFile:
    frames: np.ndarray  # (frame, k, j, i)
    grid: Grid
    times: np.ndarray | None
    placed: bool  # a plain 2D image has no place in the patient


def image_format(path: Path) -> str | None:
    return next((io for ending, io in _FORMATS.items() if path.name.lower().endswith(ending)), None)


def numbered_images(folder: Path) -> list[Path]:
    """The folder's image files, 2 before 10."""

    def key(path: Path) -> list[int | str]:
        return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name.lower()))]

    visible = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    files = sorted(filter(image_format, visible), key=key)
    patterns = sorted({re.sub(r"\d+", "#", file.name.lower()) for file in files})
    if len(patterns) > 1:
        raise InputError(
            f"{folder}: the images are not one numbered series ({', '.join(patterns[:4])}); "
            "move the others out of the folder"
        )
    return files


@contextmanager
def _reading(path: Path) -> Iterator[tuple[sitk.ImageFileReader, dict[str, str]]]:
    """A reader that has read and checked the header."""
    reader = sitk.ImageFileReader()
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if not (io := image_format(path)):
        raise InputError(f"{path}: not a NRRD, NIfTI or MetaImage file")
    record_files([path, *_detached_data(path)])
    reader.SetImageIO(io)
    reader.SetFileName(itk_path(path))
    try:
        reader.ReadImageInformation()
        require_size((reader.GetNumberOfComponents(), *reader.GetSize()[::-1]), path)
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
        if io == _NIFTI:
            require_whole_nifti(path, header)
        yield reader, header
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"{path}: truncated or not a valid image ({cause[-120:]})") from None


def _grid(reader: sitk.ImageFileReader, header: dict[str, str]) -> Grid:
    """ITK gives every image an orientation, whether or not its file has one."""
    grid, space = grid_of(reader), header.get("NRRD_space", "")
    if header.get("ITK_FileNotes") == NO_ORIENTATION:
        return replace(grid, oriented=False)
    if reader.GetDimension() < 3 or (header.get("qform_code"), header.get("sform_code")) == ("0", "0"):
        return replace(grid, oriented=False)
    if reader.GetImageIO() == _NIFTI:
        grid = with_sform_shear(grid, header)
    if reader.GetImageIO() == "NrrdImageIO" and "superior" not in space:
        # ITK's own 4D files name no space, but keep their axes in LPS.
        return replace(grid, oriented=not space and not grid.has_default_axes)
    # No scanner puts its first voxel exactly at zero; a script that saves a bare array does.
    return replace(grid, oriented=bool(grid.origin.any()) or not grid.has_default_axes)


def _detached_data(path: Path) -> list[Path]:
    """The file that holds the voxels of a .nhdr or .mhd header."""
    if path.suffix.lower() not in (".nhdr", ".mhd"):
        return []
    with path.open(encoding="utf-8", errors="replace") as file:
        names = re.findall(r"^(?:data ?file:|ElementDataFile *=) *(.+?) *$", file.read(2**16), re.MULTILINE)
    return [path.parent / name for name in names]


def _type_of(reader: sitk.ImageFileReader) -> np.dtype:
    return sitk.GetArrayFromImage(sitk.Image([1, 1, 1], reader.GetPixelID())).dtype


def _usable(voxels: np.ndarray, path: Path) -> np.ndarray:
    require_finite(voxels, path)
    return voxels.astype(np.float32, copy=False) if voxels.dtype.itemsize > 2 else voxels


def read_image_file(path: Path) -> ImageFile:
    with _reading(path) as (reader, header):
        voxel = reader.GetNumberOfComponents() * _type_of(reader).itemsize
        require_memory(2.0 * voxel * np.prod(reader.GetSize(), dtype=float), path)
        image = reader.Execute()
    size, components, voxels = (
        image.GetSize(),
        image.GetNumberOfComponentsPerPixel(),
        sitk.GetArrayFromImage(image),
    )
    if len(size) > 4 or (len(size) == 4 and components > 1) or voxels.dtype.kind == "c":
        raise InputError(f"{path}: holds several values a voxel; one real value a voxel and frame is needed")
    grid = _grid(reader, header)
    frames = (np.moveaxis(voxels, -1, 0) if components > 1 else voxels).reshape(-1, *grid.shape)
    return ImageFile(
        _usable(frames, path), grid, _frame_times(path, header, image, len(frames)), len(size) > 2
    )


def read_grid(path: Path) -> Grid:
    """From the header alone."""
    with _reading(path) as (reader, header):
        return _grid(reader, header)


def read_frames(path: Path) -> VolumeSeries:
    """One at a time, where the file allows it."""
    with _reading(path) as (reader, header):
        count, grid = reader.GetNumberOfComponents(), _grid(reader, header)
    sequence = count > 1 and reader.GetImageIO() == "NrrdImageIO"
    if sequence and (read := frame_reader(path, count, grid.shape, _type_of(reader))):
        times = _frame_times(path, header, reader, count)
        return VolumeSeries(count, lambda frame: Volume(_usable(read(frame), path), grid), times)
    image = read_image_file(path)
    return VolumeSeries.of(image.frames, image.grid, image.times)


def _frame_times(path: Path, header: dict[str, str], image: sitk.Image, count: int) -> np.ndarray | None:
    if image.GetDimension() == 4 and int(header.get("xyzt_units", 0)) & 0x38 in (8, 16, 24):
        return np.arange(count) * image.GetSpacing()[3]
    values = (header.get("axis 3 index values") or header.get("axis 0 index values", "")).split()
    if len(values) != count or not all(re.fullmatch(r"-?\d+\.?\d*(e[-+]?\d\d?)?", v) for v in values):
        return None
    # A Slicer sequence's index is a time only if its unit says so, which SimpleITK 2.5 does not pass on.
    with path.open("rb") as file:
        unit = re.search(rb'^units:.*"(m?s)"', file.read(4096), re.MULTILINE)
    times = np.array(values, float)
    return (times - times[0]) * _SECONDS[unit[1]] if unit and (np.diff(times) > 0).all() else None


def read_volume(path: Path | str) -> Volume:
    image = read_image_file(Path(path))
    if len(image.frames) > 1:
        raise InputError(f"{path}: holds {len(image.frames)} frames where one volume is needed")
    return Volume(image.frames[0], image.grid)


def read_field(path: Path) -> DisplacementField:
    image = read_image_file(path)
    if len(image.frames) != 3:
        raise InputError(f"{path}: not a displacement field, which has three values a voxel")
    return DisplacementField(image.frames, image.grid)


def write_field(path: Path | str, field: DisplacementField) -> None:
    """As ITK and Slicer read it."""
    if image_format(Path(path)) == _NIFTI:
        field = squared_field(field)
    write_image(Path(path), to_itk(np.moveaxis(field.vectors, 0, -1), field.grid))


def write_volume(path: Path | str, volume: Volume) -> None:
    if image_format(Path(path)) == _NIFTI:
        volume = squared_volume(volume)
    image = to_itk(volume.voxels, volume.grid)
    if not volume.grid.oriented:
        image.SetMetaData("ITK_FileNotes", NO_ORIENTATION)  # NIfTI's description
    write_image(Path(path), image)


def write_image(path: Path, image: sitk.Image) -> None:
    if path.exists():
        raise InputError(f"{path} already exists")
    try:
        sitk.WriteImage(image, itk_path(path))
    except RuntimeError as error:
        raise OSError(f"could not write {path.name}: {str(error).strip().splitlines()[-1]}") from None
