"""What `reconstruct` and `plan` say of the 3D motion."""

from typing import Any

import numpy as np

from respmotion.jobs.report import Report
from respmotion.motion.slices.disturbances import LEAST_CREEP_MM
from respmotion.reconstruction.result import Reconstruction
from respmotion.values.motion import BOUND_OVER_RMS, TOLERATED_BOUND_MM

_MOST_LISTED = 5
_WAYS = (("to the right", "to the left"), ("to the front", "to the back"), ("to the feet", "to the head"))
# By the part of `Uncertainty` that is largest, or by what lies behind that.
_CAUSES = {
    "weights": "The slices show too little of how deep each breath is. "
    "Sweep through the positions with a time for each slice, or give --navigator.",
    "modes": "The slices hardly show how this region moves, above all through their planes. "
    "Image it with more, adjoining slices, or add slices that cross them.",
    "shifted": "The patient shifted, and this scan can only guess how much of that was through its slices. "
    "Keep one side of the shift with --keep-frames, or scan again, sweeping through adjoining positions.",
    "crept": "Organs may creep during so long a scan, which it cannot show. "
    "Sweep through the positions, or take fewer images at each.",
    "drawn": "The contour was drawn on a frame whose slice is corrupt. Draw it on another.",
    "unmodelled": "Positions never sampled the depths of most breaths. Take more images at each position.",
}


def check_frames(result: Reconstruction, report: Report, essential: bool) -> None:
    """The bounds of the frames' own states."""
    assert result.bound_mm is not None and result.motion and result.motion.uncertainty
    usual = float(np.median(result.bound_mm))
    unsampled = BOUND_OVER_RMS**2 * np.median(result.motion.uncertainty.unmodelled) > usual**2 / 2
    report.add(bound_mm=usual)
    largest = "unmodelled" if unsampled else "weights"
    check_bounds(result.bound_mm, result.findings, largest, report, "the breathing state", essential)


def check_bounds(
    bound_mm: np.ndarray,
    findings: dict[str, Any],
    largest: str,
    report: Report,
    what: str,
    essential: bool = True,
) -> None:
    """`largest` names the part of the model's uncertainty that adds most to the bounds of `what`."""
    usual = float(np.median(bound_mm))
    passed = usual <= TOLERATED_BOUND_MM
    detail = f"In a usual frame, {what} is known to within {usual:.1f} mm."
    if not passed:
        detail = f"In a usual frame, {what} may be off by up to {usual:.1f} mm. {_cause(findings, largest)}"
    report.check("Error bound", passed, detail, essential)


def _cause(findings: dict[str, Any], largest: str) -> str:
    if in_step := _in_step(findings):
        return in_step
    shifted = findings.get("shifts_through") or (findings.get("shifts") and findings.get("unseen_shifts"))
    if largest == "modes" and shifted:
        return _CAUSES["shifted"]
    long = (findings.get("assumed_creep_mm") or 0) > TOLERATED_BOUND_MM
    return _CAUSES["crept" if largest == "modes" and long else largest]


def _in_step(findings: dict[str, Any]) -> str | None:
    pace = findings.get("pace", {})
    if not pace.get("in_step"):
        return None
    periods = ""
    if pace["sweep_s"] and pace["breath_s"]:
        periods = f" (a sweep takes {pace['sweep_s']:.1f} s, a breath {pace['breath_s']:.1f} s)"
    return (
        f"The sweep keeps step with breathing{periods}, so each position saw only part of the breath. "
        "Scan with a few positions more or fewer."
    )


def say_disturbances(findings: dict[str, Any], report: Report) -> None:
    if in_step := _in_step(findings):
        report.say(in_step)
    for shift in findings.get("shifts", [])[:_MOST_LISTED]:
        ways = [f"{abs(mm):.1f} {way[mm > 0]}" for mm, way in zip(shift["mm"], _WAYS) if abs(mm) >= 0.5]
        report.say(
            f"The patient shifted by {np.linalg.norm(shift['mm']):.1f} mm at frame {shift['frame']} "
            f"({', '.join(ways)})."
        )
    if findings.get("shifts") and findings.get("assumed_creep_mm"):
        report.say("Where a shift left a plane of the body out, volumes fill it from the nearest slices.")
    for shift in findings.get("shifts_through", [])[:_MOST_LISTED]:
        report.say(
            f"At frame {shift['frame']} the patient may have shifted through the slices, "
            f"by {shift['least_mm']:.1f} mm or more. Volumes may have a step there, and bounds are wider across it."
        )
    if findings.get("creep_mm", 0) is None:
        assumed = findings.get("assumed_creep_mm")
        allowed = (
            f" Bounds allow up to {BOUND_OVER_RMS * assumed:.1f} mm from start to end." if assumed else ""
        )
        report.say(f"Creep was not measured, since this scan cannot show it.{allowed}")
    if findings.get("unseen_shifts"):
        report.say("This scan may miss a shift of the patient through the slices.")
    if (creep := findings.get("creep_mm") or 0) >= LEAST_CREEP_MM:
        report.say(f"The organs crept by {creep:.1f} mm during the scan.")
    if coughs := findings.get("coughs"):
        frames = ", ".join(str(cough["frame"]) for cough in coughs[:_MOST_LISTED])
        more = " and more" if len(coughs) > _MOST_LISTED else ""
        report.say(
            f"Coughs or like movements jolt the organs at frame{'s' * (len(coughs) > 1)} {frames}{more}; "
            f"the strongest by {max(c['mm'] for c in coughs):.1f} mm or more."
        )
    low, high = findings.get("brightness_range", (1, 1))
    if low != high:
        report.say(f"Slices were {low:.0%} to {high:.0%} as bright as usual, and were evened out.")
