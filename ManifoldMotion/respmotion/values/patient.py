"""Whose images these are, in a form that can be compared and not read."""

import hashlib
import re
from dataclasses import dataclass, field

# Hexadecimal digits that a stored result keeps. One in 4096 of all IDs shares them, so they identify nobody;
# a whole digest could be undone by trying every ID.
_STORED_DIGITS = 3
_STORED_UID_DIGITS = 12  # a UID cannot be guessed


@dataclass(frozen=True, repr=False)
class Patient:
    """Digests of DICOM header values. Each is empty where it is unknown."""

    id: str = ""
    name: str = ""
    birth_date: str = ""
    frame_of_reference: str = field(default="", compare=False)

    @classmethod
    def of(cls, id: str, name: str, birth_date: str, frame_of_reference: str) -> "Patient":
        # Scanners differ in letter case, accents, middle names, and the zeros that pad an ID.
        family_and_given = "^".join(name.split("=")[0].split("^")[:2]).upper()
        words = sorted(re.findall(r"[A-Z0-9]+", family_and_given.encode("ascii", "ignore").decode()))
        number = id.strip().upper()
        texts = (number.lstrip("0") or number, " ".join(words), birth_date, frame_of_reference)
        return cls(*(text and hashlib.sha256(text.encode()).hexdigest() for text in texts))

    def differs_from(self, other: "Patient") -> str | None:
        """What shows them to be two people, if anything does."""
        same_id = _agree(self.id, other.id)
        same_birth = _agree(self.birth_date, other.birth_date)
        if same_id is False:
            return "patient IDs"
        if same_birth is False:
            return "birth dates"
        # Names change, and are misspelt.
        if _agree(self.name, other.name) is False and not (same_id and same_birth):
            return "names"
        return None

    def has_other_coordinates_than(self, other: "Patient") -> bool:
        return _agree(self.frame_of_reference, other.frame_of_reference) is False

    def for_storing(self) -> list[str]:
        """The arguments of a `Patient` that holds too little to identify anyone."""
        name = "" if self.id else self.name
        return [
            self.id[:_STORED_DIGITS],
            name[:_STORED_DIGITS],
            "",
            self.frame_of_reference[:_STORED_UID_DIGITS],
        ]


def _agree(a: str, b: str) -> bool | None:
    """None if either is unknown. Either may have been shortened for storing."""
    if not a or not b:
        return None
    return a.startswith(b) or b.startswith(a)
