"""The one way in for a slice-by-slice scan."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.dicom.folder import DicomFolder, read_dicom_folder
from respmotion.io.images import image_format, numbered_images, read_image_file
from respmotion.io.ledger import record_files
from respmotion.io.ordering import Stamps
from respmotion.io.retiming import file_column, stamp_files, with_order, with_table
from respmotion.io.slices import LooseSlice, assemble_scan
from respmotion.io.tables import read_table
from respmotion.progress import track
from respmotion.settings.reconstruct import ScanSettings
from respmotion.values import Grid, SliceScan
from respmotion.values.patient import Patient

type Source = DicomFolder | list[Path]


def find_images(path: Path) -> Source:
    """The DICOM images under `path`, or else its image files in order."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and image_format(path):
        return [path]
    dicom = read_dicom_folder(path)
    if dicom.series or dicom.damaged:
        return dicom
    if path.is_dir() and (files := numbered_images(path)):
        record_files(files)
        return files
    raise InputError(f"{path}: holds no DICOM, NRRD, NIfTI or MetaImage images with a position")


def read_scan(path: Path | str, settings: ScanSettings | None = None) -> SliceScan:
    """A DICOM folder, a 4D NRRD or NIfTI, or a folder of numbered 2D images or volumes."""
    return scan_from(find_images(Path(path)), settings or ScanSettings())


def scan_from(source: Source, settings: ScanSettings) -> SliceScan:
    scan = _whole_scan(source, settings)
    kept = settings.kept_frames(len(scan))
    if len(kept) == len(scan):
        return scan
    note = f"Kept frames {kept[0]} to {kept[-1]} of {len(scan)}; they now count from 0."
    return replace(
        scan.between(kept.start, kept.stop), notes=(*scan.notes, note), cut_from=(kept.start, len(scan))
    )


def _whole_scan(source: Source, settings: ScanSettings) -> SliceScan:
    table = read_table(settings.timing) if settings.timing else None
    if isinstance(source, DicomFolder):
        chosen = source.choose(settings.series)
        slices = [piece for series in chosen for piece in series.slices]
        modality, notes = chosen[0].modality, source.notes(chosen)
        patient = chosen[0].key.patient
    else:
        slices, modality, notes = _slices_of_files(source), "MR", []
        patient = Patient()
    if table and (column := file_column(table)) is not None:
        return replace(assemble_scan(stamp_files(slices, table, column), modality, notes), patient=patient)
    scan = replace(assemble_scan(slices, modality, notes), patient=patient)
    stored = np.arange(len(scan.positions))
    if isinstance(source, list) and slices[0].plane.steps[0] @ slices[0].plane.normal < 0:
        stored = stored[::-1]
    if table:
        return with_table(scan, table, stored)
    if settings.slice_order:
        return with_order(scan, settings.slice_order.lower(), settings.slice_interval, stored)
    return scan


def _slices_of_files(files: list[Path]) -> list[LooseSlice]:
    slices: list[LooseSlice] = []
    counter = "volume number" if len(files) == 1 else "file number"
    for sweep, file in enumerate(track(files, "Reading files")):
        image = read_image_file(file)
        if not image.placed:
            raise InputError(f"{file}: a plain 2D image has no slice position; save it as a one-slice volume")
        axes = _slice_axis_first(image.grid)
        grid = replace(
            image.grid, shape=tuple(image.grid.shape[a] for a in axes), steps=image.grid.steps[axes]
        )
        planes = [grid.plane(k) for k in range(grid.shape[0])]
        for n, volume in enumerate(image.frames):
            timed = {"the file's time axis": image.times[n]} if image.times is not None else {}
            stamps = Stamps(elapsed=timed, counters={counter: sweep if len(image.frames) == 1 else n})
            voxels = volume.transpose(axes)
            slices += [
                LooseSlice(file, plane, voxels.dtype, partial(voxels.__getitem__, k), stamps)
                for k, plane in enumerate(planes)
            ]
    return slices


def _slice_axis_first(grid: Grid) -> list[int]:
    """Converters reorder axes. Slices are stacked along the axis of one voxel, or of much the widest step."""
    spacing = grid.spacing
    widest = int(spacing.argmax()) if spacing.max() > 1.2 * np.median(spacing) else 0
    axis = grid.shape.index(1) if 1 in grid.shape else widest
    return [axis, *(other for other in range(3) if other != axis)]
