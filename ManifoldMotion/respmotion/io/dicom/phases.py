"""The breathing phase of a 4D CT image, wherever its scanner put it."""

import re
from functools import lru_cache

from respmotion.io.dicom.tags import Tags

_STANDARD = "NominalPercentageOfRespiratoryPhase"
_PERCENT = re.compile(r"(\d{1,3}(?:[.,]\d+)?) ?%(?: ?(in|ex)(?:h?ale|[a-z]*ation)?\b)?", re.I)
_SUMMARY = re.compile(
    r"\d ?%? ?(-|to) ?\d+(\.\d+)? ?%|(?<![a-z])(avg|ave|average|mean|aip|t?mip|min-?ip|max-?ip)(?![a-z])",
    re.I,
)


def breathing_phases(tags: Tags) -> dict[str, float]:
    found = {_STANDARD: tags.binary(_STANDARD)}
    found |= {name: _phase_in(tags.text(name)) for name in ("SeriesDescription", "ImageComments")}
    if option := re.search(r"\bTP(\d{1,3})PC", tags.text("ScanOptions")):
        found["ScanOptions"] = float(option[1])
    return {name: phase for name, phase in found.items() if phase is not None}


@lru_cache(maxsize=256)
def _phase_in(text: str) -> float | None:
    """An average or projection over phases has none. "40% In" and "40% Ex" are depths on either side of inhale."""
    # GE writes "T=30%,PR=25% -> 35%", where the first is the phase.
    match = _PERCENT.search(text)
    if not match or _SUMMARY.search(text):
        return None
    value = float(match[1].replace(",", "."))
    return {"in": value / 2, "ex": 100 - value / 2}.get((match[2] or "").lower(), value)
