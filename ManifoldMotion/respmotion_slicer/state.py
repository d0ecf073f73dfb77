"""What the user has chosen, kept in a module's parameter node and so saved with the scene."""

from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from respmotion.errors import InputError
from respmotion.settings.base import Setting, Settings, settings_of
from respmotion_slicer.scene import Node

Chosen = TypeVar("Chosen", bound=Settings)


class DicomSeries(NamedTuple):
    """In Slicer's DICOM database."""

    uid: str


Source = Any  # a path, a DicomSeries, or a sequence, its proxy or a multi-volume


class State:
    VERSION = "1"

    def __init__(self, node: Node, prefix: str = "") -> None:
        self.node, self._prefix = node, prefix

    def under(self, prefix: str) -> "State":
        """For a further job of the module, whose settings may have the same names."""
        return State(self.node, prefix)

    def __getitem__(self, name: str) -> str:
        return self.node.GetParameter(self._prefix + name)

    def __setitem__(self, name: str, text: str) -> None:
        self.node.SetParameter("FormatVersion", self.VERSION)
        self.node.SetParameter(self._prefix + name, text)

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
        earlier = self.node.StartModify()
        self["SourcePath"], self["SourceSeries"] = str(source) * path, source.uid if source and series else ""
        self.refer("Source", None if path or series else source)
        for name in (
            "series",
            "timing",
            "navigator",
            "trace",
            "track_exhale",
        ):  # they belonged to the earlier source
            self[name] = ""
        self.node.EndModify(earlier)

    def settings(self, owner: type[Chosen], **given: Any) -> Chosen:
        """A setting's parameter has its name, and is empty at its default."""
        kept = {
            spec.name: _parsed(spec, self[spec.name])
            for spec in settings_of(owner)
            if self[spec.name].strip()
        }
        return owner(**kept | given)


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
