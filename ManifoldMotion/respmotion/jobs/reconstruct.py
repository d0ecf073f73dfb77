from pathlib import Path

from respmotion.io.scans import read_scan
from respmotion.jobs.export import draw_overview, write_volumes
from respmotion.jobs.report import Report
from respmotion.jobs.wording import in_one_line
from respmotion.reconstruction.methods import reconstruct
from respmotion.reconstruction.quality import mean_intrinsic_dimension
from respmotion.reconstruction.store import save_reconstruction
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import ReconstructSettings

_ENOUGH_SAMPLES = 10


def run(source: Path, settings: ReconstructSettings, report: Report) -> None:
    with report.timed("read"):
        scan = read_scan(source, settings)
    if settings.frames:
        parse_frames(settings.frames, len(scan))  # a typing error should not cost the whole alignment
    with report.timed("align"):
        result = reconstruct(scan, settings)
    understood = result.scan.summary()
    report.say(in_one_line(understood), *understood["notes"])
    report.add(
        inputs=understood, method=result.method, intrinsic_dimension=mean_intrinsic_dimension(result.scan)
    )
    fewest = understood["samples"][0]
    report.check(
        "Enough samples",
        fewest >= _ENOUGH_SAMPLES,
        f"The scantiest position has {fewest}; it takes {_ENOUGH_SAMPLES} to cover a breath.",
    )
    with report.timed("write"):
        save_reconstruction(result, report.folder)
        write_volumes(result, settings, report)
    draw_overview(result, report)
