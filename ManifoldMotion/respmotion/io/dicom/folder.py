"""Everything that a folder holds, by series. Series are joined only when the user says so."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from respmotion.errors import InputError, one_line
from respmotion.io.dicom.files import DamagedFile, SeriesKey, SeriesLabel, read_dicom_file
from respmotion.io.ledger import record_files, record_patient
from respmotion.io.limits import MOST_SLICES
from respmotion.io.slices import LooseSlice
from respmotion.io.tables import read_text
from respmotion.progress import track


@dataclass(frozen=True)
class DicomSeries:
    name: str  # what --series takes
    key: SeriesKey
    label: SeriesLabel
    slices: list[LooseSlice]

    @property
    def modality(self) -> str:
        return one_line(self.label.modality)[:16] or "MR"

    def summary(self) -> dict[str, Any]:
        return {
            "series": self.name,
            "description": one_line(self.label.description)[:64],
            "modality": self.modality,
            "images": len(self.slices),
        }


@dataclass(frozen=True)
class DicomFolder:
    path: Path
    series: list[DicomSeries]
    damaged: list[DamagedFile]
    strays: list[Path]
    duplicates: int

    def choose(self, wanted: str | None) -> list[DicomSeries]:
        by_name = {series.name: series for series in self.series}
        if not by_name:
            raise self.damaged[0]
        listing = "; ".join(
            "{series} ({modality} {description}, {images} images)".format(**series.summary())
            for series in self.series[:12]
        ) + ("; and more, which `respmotion info` lists" if len(by_name) > 12 else "")
        if wanted is None and len(by_name) > 1:
            whose = " of different patients" if _several_patients(self.series) else ""
            raise InputError(
                f"{self.path} holds {len(by_name)} series{whose}; choose with --series: {listing}"
            )
        names = (
            list(by_name) if wanted in (None, "all") else [name.strip() for name in str(wanted).split(",")]
        )
        for name in names:
            if name not in by_name:
                raise InputError(f"--series: there is no series '{name}'; there are: {listing}")
        return self.joined([by_name[name] for name in dict.fromkeys(names)])

    def joined(self, chosen: list[DicomSeries]) -> list[DicomSeries]:
        """These series, if they may be read as one scan."""
        if evidence := _several_patients(chosen):
            raise InputError(f"{self.path}: the series are of different patients: their {evidence} differ")
        kinds = {(s.key.patient.frame_of_reference, s.modality, *s.key.kind[:2]) for s in chosen}
        parted = len({s.key.uid for s in chosen}) < len({(s.key.uid, s.key.kind) for s in chosen})
        if len(kinds) > 1 or parted:
            raise InputError("--series: these differ in frame of reference or kind of image")
        others = {series.key.uid for series in self.series} - {series.key.uid for series in chosen}
        for damage in self.damaged:
            if damage.series_uid not in others:
                raise damage
        record_files(piece.file for series in chosen for piece in series.slices)
        record_patient(self.path, chosen[0].key.patient)
        return chosen

    def notes(self, chosen: Sequence[DicomSeries]) -> list[str]:
        left_out = {
            "other series": len(self.series) - len(chosen),
            "files that are not DICOM images with a position": len(self.strays),
            "duplicated files": self.duplicates,
        }
        return [f"Left out: {what} ({count})." for what, count in left_out.items() if count]


def _several_patients(series: Sequence[DicomSeries]) -> str | None:
    """What shows that there are several, if anything does."""
    patients = dict.fromkeys(one.key.patient for one in series)
    return next(filter(None, (a.differs_from(b) for a, b in combinations(patients, 2))), None)


def read_dicom_folder(path: Path) -> DicomFolder:
    files = _files_under(path)
    slices: dict[SeriesKey, list[LooseSlice]] = {}
    labels: dict[SeriesKey, SeriesLabel] = {}
    damaged, strays, seen, duplicates = [], [], set(), 0
    with warnings.catch_warnings(action="ignore"):  # pydicom's remarks quote header text
        for file in track(files, "Reading headers"):
            try:
                found = read_dicom_file(file)
            except DamagedFile as damage:
                damaged.append(damage)
                continue
            if found is None:
                strays.append(file)
                continue
            key, first = found.slices[0]
            # Some anonymisers give every file one UID, so that alone does not make a duplicate.
            identity = (found.instance, key, *first.plane.origin, repr(first.stamps))
            if found.instance and identity in seen:
                duplicates += 1
                continue
            seen.add(identity)
            for key, piece in found.slices:
                slices.setdefault(key, []).append(piece)
                labels.setdefault(key, found.label)
    damaged += _stumps(strays, slices)
    _rejoin(slices, labels)
    return DicomFolder(path, _named(slices, labels), damaged, strays, duplicates)


def _rejoin(slices: dict[SeriesKey, list[LooseSlice]], labels: dict[SeriesKey, SeriesLabel]) -> None:
    """Images that differ in details alone are one series, unless they show the same place."""
    families: dict[SeriesKey, list[SeriesKey]] = {}
    for key in slices:
        families.setdefault(key._replace(kind=key.kind._replace(details=())), []).append(key)
    for family, keys in families.items():
        planes = [{piece.plane for piece in slices[key]} for key in keys]
        places = [{(*plane.origin.round(1), *plane.normal.round(2)) for plane in own} for own in planes]
        if sum(map(len, places)) == len(set().union(*places)):
            slices[family] = [piece for key in keys for piece in slices.pop(key)]
            labels[family] = labels[keys[0]]


def _files_under(path: Path) -> list[Path]:
    if path.suffix.lower() == ".dicomlist":
        lines = (line.strip().strip('"') for line in read_text(path).splitlines())  # Explorer quotes paths
        return [path.parent / line for line in lines if line]
    if path.is_file() and path.name.upper() != "DICOMDIR":
        return [path]
    files: list[Path] = []
    for folder, subfolders, names in os.walk(path.parent if path.is_file() else path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        if len(files) > MOST_SLICES:
            raise InputError(f"{path}: holds more than the limit of {MOST_SLICES} files")
    return [file for file in files if file.is_file()]


def _stumps(strays: list[Path], slices: dict[SeriesKey, list[LooseSlice]]) -> list[DamagedFile]:
    """Files named like the images, but cut before anything says that they are DICOM."""

    def pattern(file: Path) -> tuple[Path, str]:
        return file.parent, re.sub(r"\d+", "#", file.name)

    short = [file for file in strays if file.stat().st_size < 132]
    known = (
        {pattern(piece.file): key.uid for key, pieces in slices.items() for piece in pieces} if short else {}
    )
    return [
        DamagedFile(f"{f}: the file is truncated", known[pattern(f)]) for f in short if pattern(f) in known
    ]


def _named(
    slices: dict[SeriesKey, list[LooseSlice]], labels: dict[SeriesKey, SeriesLabel]
) -> list[DicomSeries]:
    def number(key: SeriesKey) -> int:
        return int(labels[key].number) if labels[key].number.isdecimal() else 0

    taken: Counter[str] = Counter()
    series = []
    for key in sorted(slices, key=lambda key: (number(key), key.uid, key.kind)):
        kinds = [other.kind for other in slices if other.uid == key.uid]
        parts = [str(number(key)), key.kind.component]
        if len({kind.echo for kind in kinds}) > 1:
            parts.append(f"echo{one_line(key.kind.echo)}")
        twins = [kind.details for kind in kinds if kind[:2] == key.kind[:2]]
        for own, all_of_them in zip(key.kind.details, zip(*twins)):
            if len(set(all_of_them)) > 1:
                parts.append(re.sub(r"[^a-z0-9.]+", "-", own.lower()).strip("-"))
        name = "-".join(filter(None, parts))
        taken[name] += 1
        series.append(
            DicomSeries(name if taken[name] == 1 else f"{name}.{taken[name]}", key, labels[key], slices[key])
        )
    return series
