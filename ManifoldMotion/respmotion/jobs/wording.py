"""What was understood of a scan, in sentences."""

from typing import Any

_TIMING = {
    "per-slice": "a time for each slice, from {}",
    "per-sweep": "times shared by several slices, from {}",
    "none": "no usable times; ordered by {}",
}


def in_one_line(scan: dict[str, Any]) -> str:
    fewest, most = scan["samples"]
    samples = f"{most}" if fewest == most else f"{fewest} to {most}"
    duration = "" if scan["duration_s"] is None else f" over {scan['duration_s']:.0f} s"
    timing = _TIMING[scan["timing"]].format(scan["timing_source"])
    return f"{scan['images']} images{duration}: {scan['positions']} positions x {samples} samples; {timing}."


def in_lines(described: dict[str, Any]) -> list[str]:
    if described["timing"] is None:
        lines = [
            "Series {series} ({modality} {description}): ".format(**series)
            + (series.get("error") or in_one_line(series))
            for series in described["series"]
        ]
        return lines + described["notes"]
    stacks = [
        "{orientation}: {positions} x {matrix[0]} x {matrix[1]} pixels of {spacing_mm[0]:.3g} x {spacing_mm[1]:.3g} "
        "mm, {spacing_mm[2]:.3g} mm apart.".format(**stack).capitalize()
        for stack in described["stacks"]
    ]
    return [in_one_line(described), *stacks, *described["notes"]]
