"""What was understood of an input. It writes nothing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from respmotion.errors import InputError
from respmotion.io.dicom.folder import DicomFolder
from respmotion.io.scans import find_images, scan_from
from respmotion.io.series import series_by_phase
from respmotion.settings.reconstruct import ScanSettings


def describe(path: Path, settings: ScanSettings) -> dict[str, Any]:
    source = find_images(path)
    if not isinstance(source, DicomFolder):
        return scan_from(source, settings).summary()
    if len(source.series) < 2 or settings.series:
        return scan_from(source, settings).summary() | {"series": [s.summary() for s in source.series]}
    listed: list[dict[str, Any]] = []
    understood: dict[str, Any]
    for series in source.series:
        try:
            understood = scan_from(source, replace(settings, series=series.name)).summary() | {"notes": []}
        except InputError as error:
            understood = {"error": str(error)}
        listed.append(understood | series.summary())
    notes = [f"There are {len(listed)} series: choose with --series.", *source.notes(source.series)]
    if phased := series_by_phase(source.series):
        names = ", ".join(series.name for series in phased[1])
        notes[0] = (
            f"Series {names} are breathing phases, by their {phased[0]}; breathhold reads them in that order."
        )
    images = sum(series["images"] for series in listed)
    return {"images": images, "positions": None, "timing": None, "series": listed, "notes": notes}
