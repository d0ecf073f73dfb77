from pathlib import Path

import numpy as np

from respmotion.io.scans import read_scan
from respmotion.jobs.export import draw_overview, write_volumes
from respmotion.jobs.motion import check_frames, say_disturbances
from respmotion.jobs.polarity import check_polarity
from respmotion.jobs.report import Report
from respmotion.jobs.wording import in_one_line
from respmotion.reconstruction.methods import reconstruct
from respmotion.reconstruction.quality import agreement, mean_intrinsic_dimension
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import save_reconstruction
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import ReconstructSettings
from respmotion.states.exhale import Polarity

_ENOUGH_SAMPLES = 10
_TOGETHER, _BETTER, _MOST_DOUBTFUL = 0.7, 0.7, 0.2


def run(source: Path, settings: ReconstructSettings, report: Report) -> None:
    with report.timed("read"):
        scan = read_scan(source, settings)
    if settings.frames:
        parse_frames(settings.frames, len(scan))  # a typing error should not cost the whole alignment
    with report.timed("align"):
        result = reconstruct(scan, settings)
    understood = result.scan.summary()
    report.say(in_one_line(understood), *understood["notes"])
    report.add(inputs=understood, method=result.method)
    with report.timed("check"):
        _check(result, report)
    with report.timed("write"):
        save_reconstruction(result, report.folder)
        write_volumes(result, settings, report)
    draw_overview(result, report)


def _check(result: Reconstruction, report: Report) -> None:
    measures, fewest = agreement(result), int(result.scan.counts.min())
    report.add(intrinsic_dimension=mean_intrinsic_dimension(result.scan), **measures, **result.findings)
    detail = f"The scantiest position has {fewest}; it takes {_ENOUGH_SAMPLES} to cover a breath."
    report.check("Enough samples", fewest >= _ENOUGH_SAMPLES, detail)
    # A single position is shown as acquired, and its doubtful frames stay out of the bins.
    stacked = len(result.scan.positions) > 1
    if (changed := result.findings["changed_at_frame"]) is not None:
        report.check(
            "Steady scan",
            False,
            f"The picture changes for good around frame {changed}; the patient may have moved.",
            essential=stacked,
        )
    if result.bound_mm is not None:
        say_disturbances(result.findings, report)
        check_frames(result, report, essential=stacked)
    check_polarity(Polarity(**result.findings["polarity"]), report)
    _check_in_step(result.findings["opposed_positions"], report)
    if (both := measures["diaphragm_correlation"]) is None:
        report.check("Left and right diaphragm", None, "The slices do not show both sides moving.")
    else:
        report.check("Left and right diaphragm", both >= _TOGETHER, f"They correlate at {both:.2f}.")
    if held := result.findings.get("held_out"):
        detail = (
            "{slices} are predicted with an RMS error of {error:.3g}, against {unsorted_error:.3g} unsorted."
        )
        report.check(
            "Held-out slices", held["error"] < _BETTER * held["unsorted_error"], detail.format(**held)
        )
    else:
        report.check(
            "Held-out slices", None, "That takes the method joint, and more samples than it learns from."
        )
    if result.confidence is not None:
        low, corrupt = int((~result.trusted).sum()), len(result.findings["corrupt_frames"])
        detail = f"{low} of {len(result)} frames have a low confidence; corrupt slices left out: {corrupt}."
        report.add(low_confidence_frames=np.flatnonzero(~result.trusted).tolist())
        passed = low <= _MOST_DOUBTFUL * len(result)
        remedy = "" if passed else " See each frame's bound_mm in signal.csv."
        report.check("Confidence", passed, detail + remedy, essential=stacked)
        if passed and low + corrupt:
            report.say(detail)


def _check_in_step(opposed: list[int] | None, report: Report) -> None:
    if opposed is None:
        report.check("Positions in step", None, "There is only one position.")
    elif opposed:
        where = ", ".join(map(str, opposed[:8])) + (" and more" if len(opposed) > 8 else "")
        detail = (
            f"Breathing in is stacked on breathing out at position {where}. Giving --navigator would help."
        )
        report.check("Positions in step", False, detail)
    else:
        report.check("Positions in step", True, "All positions breathe in together.")
