"""Small DICOM scans in which every pixel says which slice it belongs to."""

import struct

import numpy as np
import pydicom
from pydicom import Dataset
from scipy.spatial.transform import Rotation

from respmotion.io.dicom.writing import decimals, write_slice
from respmotion.simulation.export import acquisition_tags, phantom_header
from respmotion.values import Grid

AXIAL = Grid.axial((3, 6, 8), (5, 2, 1.5), (-10, 20, 30))


def oblique(seed, grid=AXIAL):
    return Grid(grid.shape, grid.origin, Rotation.random(random_state=seed).apply(grid.steps.copy()))


def marked(grid, position, sample):
    return np.full(grid.shape[1:], 100 * position + sample, np.uint16)


def timed(position, sample):
    return acquisition_tags(3 * sample + (0, 2, 1, 0.5, 1.5)[position] + 0.25)


def write_stack(folder, grid=AXIAL, samples=4, tags=timed, header=None, prefix="a", skip=()):
    """File names are shuffled, and `tags(position, sample)` alone gives the order."""
    folder.mkdir(exist_ok=True)
    header = header or phantom_header("MR", 5)
    pairs = [pair for pair in np.ndindex(grid.shape[0], samples) if pair not in skip]
    for name, pair in zip(np.random.default_rng(0).permutation(len(pairs)), pairs):
        write_slice(
            folder / f"{prefix}{name}", header, grid.plane(pair[0]), marked(grid, *pair), **tags(*pair)
        )
    return header


def marks(scan):
    return [position.images[:, 0, 0].tolist() for position in scan.positions]


def in_order(positions=3, samples=4):
    return [[100 * p + s for s in range(samples)] for p in range(positions)]


def edit(file, **tags):
    dataset = pydicom.dcmread(file)
    dataset.update(tags)
    dataset.save_as(file)


def _item(**tags):
    item = Dataset()
    item.update(tags)
    return item


def write_enhanced(file, grid, samples):
    pairs = list(np.ndindex(grid.shape[0], samples))[::-1]
    write_slice(
        file, phantom_header("MR", 5), grid.plane(0), np.array([marked(grid, *pair) for pair in pairs])
    )
    dataset = pydicom.dcmread(file)
    shared = _item(
        PlaneOrientationSequence=[_item(ImageOrientationPatient=dataset.ImageOrientationPatient)],
        PixelMeasuresSequence=[_item(PixelSpacing=dataset.PixelSpacing, SliceThickness=5)],
    )
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    dataset.NumberOfFrames, dataset.SharedFunctionalGroupsSequence = len(pairs), [shared]
    dataset.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=decimals(grid.plane(p).origin))],
            FrameContentSequence=[_item(FrameAcquisitionDateTime="".join(timed(p, s).values()))],
        )
        for p, s in pairs
    ]
    dataset.save_as(file)


def write_mosaics(folder, grid, samples, delays_ms):
    def entry(name, values):
        items = [f"{value:<15.8f}\0".encode() for value in values]
        head = struct.pack("<64si4s3i", name.encode(), len(items), b"FD", 4, len(items), 77)
        return head + b"".join(struct.pack("<4i", 16, 16, 77, 16) + item for item in items)

    count, rows, columns = grid.shape
    header = phantom_header("MR", 5)
    header.ImageType, header.SpacingBetweenSlices = ["ORIGINAL", "PRIMARY", "M", "MOSAIC"], grid.spacing[0]
    private = entry("NumberOfImagesInMosaic", [count]) + entry("SliceNormalVector", grid.directions[0])
    header.add_new(0x00291010, "OB", b"SV10" + private + entry("MosaicRefAcqTimes", delays_ms))
    whole = Grid((1, 2 * rows, 2 * columns), grid.to_points((0, -rows / 2, -columns / 2)), grid.steps)
    for sample in range(samples):
        a, b, c, d = (marked(grid, position, sample) for position in range(4))
        write_slice(
            folder / str(sample), header, whole, np.block([[a, b], [c, d]]), **acquisition_tags(3 * sample)
        )
