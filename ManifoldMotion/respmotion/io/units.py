"""The units that a table states, in a column's name or in a remark such as "# times in ms"."""

import re
from collections.abc import Iterable, Mapping

from respmotion.errors import InputError

type Units = Mapping[str, float]


def _spelled(spellings: Mapping[float, str]) -> Units:
    return {word: factor for factor, words in spellings.items() for word in words.split()}


SECONDS = _spelled(
    {
        1e-9: "ns nsec nsecs nanosecond nanoseconds",
        1e-6: "us usec usecs microsec microsecs microsecond microseconds",
        1e-3: "ms msec msecs msek millis millisec millisecs millisecond milliseconds millisekunden",
        1.0: "s sec secs sek second seconds sekunden",
        60.0: "min mins minute minutes minuten",
        3600.0: "h hr hrs hour hours",
    }
)
MILLIMETRES = _spelled(
    {
        1e-3: "um micron microns micrometer micrometers micrometre micrometres",
        1.0: "mm millimeter millimeters millimetre millimetres",
        10.0: "cm centimeter centimeters centimetre centimetres",
        25.4: "inch inches",
        100.0: "dm",
        1000.0: "m meter meters metre metres",
    }
)
# Neither times nor lengths, so they are refused where one of those is needed.
_TICKS = {"tic", "tics", "tick", "ticks", "frames", "samples", "sweeps"}
_VOXELS = {"px", "pixel", "pixels", "vox", "voxel", "voxels", "ijk", "index", "indices"}
# A remark is free text, so it gives the table's unit only if it says what is measured in it.
_SUBJECT = (
    r"\b(?:units?|values|all|times?|timestamps?|timings?|durations?|start|end|gates|zeit|"
    r"coordinates?|coords|positions?|points?|targets?|landmarks?|markers?|[xyz]|lps|ras)\b"
)
_LINK = r"(?:[\s:=,;(\[]|\b(?:in|is|are|given|measured|recorded|expressed)\b)+$"
_OWN_NUMBER = r"[)\]\s:=,;]*(?:is )?[-+]?\d|:\w"  # "Slice gap (cm): 0.5", "Scan time (min:sec)"


def words_of(text: str) -> list[str]:
    text = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", text.lower()).replace("%", " percent ")
    return re.findall(r"[a-z0-9]+", re.sub(r"\b(milli|micro|centi|m)[ -](?=sec|met)", r"\1", text))


def is_unit(word: str) -> bool:
    return word in SECONDS or word in MILLIMETRES or word in _TICKS or word in _VOXELS or word == "percent"


def unit_of_column(name: str, units: Units) -> float | None:
    """What the column's numbers are multiplied by, if its name says."""
    words = words_of(name)
    if units is MILLIMETRES and words[:1] == ["s"]:
        words = words[1:]  # the column's own name, as S is in "S (cm)"
    stated = {units[word] for word in words if word in units}
    other = any(is_unit(word) and word not in units for word in words)
    scaled = re.search(r"[(\[][^a-z]*(?:[xe][^a-z]*)?\d[^a-z]*[a-z]+[)\]]", name)  # such as "(10 ms)"
    if len(stated) > 1 or (other and not stated) or (scaled and stated):
        wanted = "seconds" if units is SECONDS else "millimetres"
        raise InputError(f"the unit of the column '{name}' is not understood; give it in {wanted}")
    return stated.pop() if stated else None


def unit_in_remarks(remarks: Iterable[str], units: Units) -> float | None:
    stated = {}
    for line in remarks:
        for match in re.finditer(r"[^\W\d_]+", line):
            word, before, after = "".join(words_of(match[0])), line[: match.start()], line[match.end() :]
            if re.match(_OWN_NUMBER, after) or (len(word) == 1 and match[0].isupper()):
                continue
            if re.search(_SUBJECT + _LINK, before, re.IGNORECASE) or _is_alone(before, after):
                if word in units:
                    stated[units[word]] = word
                elif word in (_TICKS if units is SECONDS else _VOXELS):
                    raise InputError(f"its values are in {word}; give them in seconds or millimetres")
            elif units.get(word, 1) != 1 and re.search(r"([(\[]|\bin )$", before):
                raise InputError(
                    f"a remark names {word}, but not what is measured in it; put the unit in each column's name"
                )
    if len(stated) > 1:
        raise InputError(
            f"its remarks name both {' and '.join(stated.values())}; put the unit in each column's name"
        )
    return next(iter(stated), None)


def _is_alone(before: str, after: str) -> bool:
    """As in "# in cm"."""
    return bool(re.fullmatch(r"\W*(in )?\W*", before + after, re.IGNORECASE))
