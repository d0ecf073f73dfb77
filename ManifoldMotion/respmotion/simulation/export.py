"""Simulated scans as a scanner would export them."""

from datetime import datetime, timedelta
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import CTImageStorage, MRImageStorage, generate_uid

from respmotion.io.dicom.writing import write_slice
from respmotion.progress import track
from respmotion.values import SliceScan, VolumeSeries

_START = datetime(2000, 1, 1, 12)


def phantom_header(modality: str, thickness: float) -> Dataset:
    header = Dataset()
    header.SOPClassUID = CTImageStorage if modality == "CT" else MRImageStorage
    header.Modality, header.SliceThickness = modality, thickness
    header.PatientName, header.PatientID, header.PatientPosition = "Phantom^Breathing", "phantom", "HFS"
    header.StudyDate, header.StudyTime = f"{_START:%Y%m%d}", f"{_START:%H%M%S}"
    header.SeriesNumber, header.SeriesDescription = 1, "Simulated free breathing"
    header.ImageType = ["DERIVED", "PRIMARY", "AXIAL" if modality == "CT" else "OTHER"]
    for uid in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(header, uid, generate_uid(None))
    return header


def acquisition_tags(seconds: float) -> dict[str, str]:
    moment = _START + timedelta(seconds=float(seconds))
    return {"AcquisitionDate": f"{moment:%Y%m%d}", "AcquisitionTime": f"{moment:%H%M%S.%f}"}


def write_scan(folder: Path, scan: SliceScan, thickness: float, prone: bool = False) -> None:
    folder.mkdir(parents=True)
    header, times = phantom_header(scan.modality, thickness), scan.timing.times
    if prone:
        header.PatientPosition = "HFP"
    for frame in track(range(len(scan)), "Writing DICOM"):
        position = scan.positions[scan.position_of[frame]]
        image = position.images[scan.sample_of[frame]]
        # Without times, the temporal index keeps the frames in the order of their truth.
        order = {"TemporalPositionIdentifier": frame + 1} if times is None else acquisition_tags(times[frame])
        write_slice(
            folder / f"{frame:05}.dcm", header, position.plane, image, InstanceNumber=frame + 1, **order
        )


def write_series(folder: Path, series: VolumeSeries, modality: str) -> None:
    """Volumes with times share a series; phases get one each."""
    header = phantom_header(modality, series[0].grid.spacing[0])
    for frame in track(range(len(series)), "Writing DICOM"):
        volume, tags = series[frame], {} if series.times is None else acquisition_tags(series.times[frame])
        if series.times is None:
            header.SeriesInstanceUID, header.SeriesNumber = generate_uid(None), frame + 1
            header.SeriesDescription = f"Simulated phase {100 * frame / len(series):.4g}%"
        (folder / str(frame)).mkdir(parents=True)
        for k, image in enumerate(volume.voxels):
            number = frame * len(volume.voxels) + k + 1
            write_slice(
                folder / f"{frame}/{k:04}.dcm",
                header,
                volume.grid.plane(k),
                image,
                InstanceNumber=number,
                **tags,
            )
