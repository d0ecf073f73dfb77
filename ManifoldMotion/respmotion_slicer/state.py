"""What the user has chosen, kept in a module's parameter node and so saved with the scene.

Paths are the exception, since folders are often named after the patient. The node holds a random key in place of each,
and the path itself stays in this process. Once Slicer has been closed, the key stands for nothing.
"""

import uuid
from pathlib import Path
from typing import Any, NamedTuple

import slicer

from respmotion.errors import InputError
from respmotion.jobs import JOBS
from respmotion.settings.base import Setting, Settings, settings_of
from respmotion_slicer.scene import Node, sequence_of

_KEY = "withheld:"
_withheld: dict[str, str] = {}  # by key
# The parameters that say where a patient's files are. A setting of a module's further job has that job's name first.
_PATHS = {"SourcePath", "SourceSeries", "output", "plan_output", "train_output", "pet_folder"} | {
    prefix + spec.name
    for name, job in JOBS.items()
    for spec in settings_of(job.settings)
    for prefix in ("", f"{name}_")
    if spec.kind is Path
}
# The parameters that describe one scan, and would be wrong for the next.
_OF_THE_SOURCE = (
    "series",
    "timing",
    "keep_frames",
    "navigator",
    "trace",
    "inhale_frame",
    "track_exhale",
    "track_inhale_frame",
)


class DicomSeries(NamedTuple):
    """In Slicer's DICOM database."""

    uid: str


type Source = Any  # a path, a DicomSeries, or a sequence, its proxy or a multi-volume


class State:
    VERSION = "1"

    def __init__(self, node: Node, prefix: str = "") -> None:
        self.node, self._prefix = node, prefix

    def under(self, prefix: str) -> "State":
        """For a further job of the module, whose settings may have the same names."""
        return State(self.node, prefix)

    def __getitem__(self, name: str) -> str:
        text = self.node.GetParameter(self._prefix + name)
        return _withheld.get(text, "") if text.startswith(_KEY) else text

    def __setitem__(self, name: str, text: str) -> None:
        if text and self._prefix + name in _PATHS:
            key = _KEY + uuid.uuid4().hex
            _withheld[key] = text
            text = key
        self.node.SetParameter("FormatVersion", self.VERSION)
        self.node.SetParameter(self._prefix + name, text)

    def withhold_stored_paths(self) -> None:
        """Release 0.1.0 saved them. They still work, but are not saved again."""
        for name in _PATHS:
            if text := self[name]:
                self[name] = text

    def reference(self, role: str) -> Node | None:
        return self.node.GetNodeReference(role)

    def refer(self, role: str, node: Node | None) -> None:
        self.node.SetParameter("FormatVersion", self.VERSION)
        self.node.SetNodeReferenceID(role, node.GetID() if node else None)

    @property
    def source(self) -> Source | None:
        if self["SourcePath"]:
            return Path(self["SourcePath"])
        return DicomSeries(self["SourceSeries"]) if self["SourceSeries"] else self.reference("Source")

    @source.setter
    def source(self, source: Source | None) -> None:
        path, series = isinstance(source, str | Path), isinstance(source, DicomSeries)
        earlier, before = self.node.StartModify(), self.source
        self["SourcePath"] = str(source) if path else ""
        self["SourceSeries"] = source.uid if source and series else ""
        self.refer("Source", None if path or series else source)
        if not _same(self.source, before):
            for name in _OF_THE_SOURCE:
                self[name] = ""
        self.node.EndModify(earlier)

    def settings[Chosen: Settings](self, owner: type[Chosen], **given: Any) -> Chosen:
        """A setting's parameter has its name, and is empty at its default."""
        kept = {
            spec.name: _parsed(spec, self[spec.name])
            for spec in settings_of(owner)
            if self[spec.name].strip()
        }
        return owner(**kept | given)


def _same(one: Source | None, other: Source | None) -> bool:
    """A sequence and the volume that shows it are one source."""
    if isinstance(one, slicer.vtkMRMLNode) and isinstance(other, slicer.vtkMRMLNode):
        return (sequence_of(one) or one) is (sequence_of(other) or other)
    return one == other


def _parsed(spec: Setting, text: str) -> Any:
    if spec.kind is Path:
        return Path(text).expanduser().absolute()
    try:
        return (
            text == "True"
            if spec.kind is bool
            else spec.kind(text.replace(",", ".") if spec.kind is float else text.strip())
        )
    except ValueError:
        raise InputError(f"{spec.option}: '{text}' is not a {'whole ' * (spec.kind is int)}number") from None
