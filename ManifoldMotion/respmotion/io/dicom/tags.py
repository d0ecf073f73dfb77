"""Header values, read from their raw text: pydicom's own conversion takes longer than reading the file."""

import re
from collections.abc import Sequence
from functools import cache

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d*)?)")


@cache
def _tag(name: str | int) -> BaseTag:
    return Tag(name)


class Tags:
    """Several datasets read as one; the first that has a value wins."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.datasets = datasets

    def raw(self, name: str | int) -> object:
        tag = _tag(name)
        for dataset in self.datasets:
            element = dataset.get_item(tag)
            if element is not None and element.value not in (None, b"", ""):
                return element.value
        return None

    def text(self, name: str | int) -> str:
        value = self.raw(name)
        if isinstance(value, bytes):
            return value.decode("latin-1").strip(" \0")
        if isinstance(value, MultiValue | list):
            return "\\".join(map(str, value))
        return "" if value is None else str(value)

    def number(self, name: str | int) -> float | None:
        """Of a number stored as text."""
        try:
            return float(self.text(name))
        except ValueError:
            return None

    def binary(self, name: str) -> float | None:
        """Of a number stored in binary."""
        tag = _tag(name)
        return next((dataset[tag].value for dataset in self.datasets if tag in dataset), None)

    def clock(self, name: str) -> float | None:
        """Seconds past midnight."""
        match = _TIME.match(self.text(name)[8 if name.endswith("DateTime") else 0 :])
        return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) if match else None


_FUNCTIONAL_GROUPS = (
    "FrameContentSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "MREchoSequence",
    "MRDiffusionSequence",
    "MRImageFrameTypeSequence",
    "RespiratorySynchronizationSequence",
)


def frame_tags(dataset: Dataset) -> list[Tags]:
    """One for a classic image, and one for each frame of an enhanced image."""
    if _tag("PerFrameFunctionalGroupsSequence") not in dataset:
        return [Tags([dataset])]

    def groups(item: Dataset) -> list[Dataset]:
        return [group[0] for name in _FUNCTIONAL_GROUPS if (group := item.get(name))]

    shared = [group for item in dataset.get("SharedFunctionalGroupsSequence", ()) for group in groups(item)]
    return [Tags([*groups(item), *shared, dataset]) for item in dataset.PerFrameFunctionalGroupsSequence]
