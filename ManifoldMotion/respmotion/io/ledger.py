"""What the running job has read. Every reader reports here, so that two rules hold for all jobs:

- no input lies in the folder that the result will replace, however indirectly it was named;
- all inputs are of one patient.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from respmotion.errors import InputError

if TYPE_CHECKING:
    from respmotion.values.patient import Patient


@dataclass
class Ledger:
    output: Path
    names: Mapping[Path, str]  # what the command calls each input; a path may name the patient
    patients: dict[str, "Patient"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


_current: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def keeping_ledger(output: Path, names: Mapping[Path, str]) -> Iterator[Ledger]:
    ledger = Ledger(output, names)
    token = _current.set(ledger)
    try:
        yield ledger
    finally:
        _current.reset(token)


def record_files(files: Iterable[Path]) -> None:
    if ledger := _current.get():
        require_outside(ledger.output, files)


def require_outside(output: Path, inputs: Iterable[Path]) -> None:
    if not output.exists():
        return
    real = {path.resolve() for path in set(inputs)}
    folders = {folder for path in real for folder in (path, *path.parents) if folder.is_dir()}
    # Not by name: some file systems ignore letter case.
    if any(folder.samefile(output) for folder in folders):
        raise InputError(f"{output}: holds an input; name another folder for the result")


def record_patient(source: Path, patient: "Patient") -> None:
    if not (ledger := _current.get()):
        return
    name = ledger.names.get(source, "an input")
    for earlier, other in ledger.patients.items():
        if evidence := patient.differs_from(other):
            raise InputError(f"{earlier} and {name} are of different patients: their {evidence} differ")
    elsewhere = [n for n, other in ledger.patients.items() if patient.has_other_coordinates_than(other)]
    if elsewhere:
        ledger.notes.append(
            f"The DICOM frames of reference of {elsewhere[0]} and {name} differ, "
            "so equal coordinates need not be the same place in the patient."
        )
    ledger.patients[name] = patient
