from pathlib import Path

from respmotion.io.sequences import ENDINGS, write_sequence
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.reconstruction.bins import Bins, sort_into_bins
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import BinSettings, ExportSettings


def run(folder: Path, settings: ExportSettings, report: Report) -> None:
    result = open_reconstruction(folder)
    report.inherit(folder)
    report.add(inputs=result.scan.summary(), method=result.method)
    write_volumes(result, settings, report)
    draw_overview(result, report)


def draw_overview(result: Reconstruction, report: Report) -> None:
    if report.pictures:
        from respmotion.jobs.pictures.reconstruction import draw_reconstruction

        with report.timed("draw"):
            draw_reconstruction(result, report.folder / "overview.png")


def write_volumes(result: Reconstruction, settings: ExportSettings, report: Report) -> None:
    if not settings.frames:
        write_bins(result, settings, report)
        return
    frames = parse_frames(settings.frames, len(result))
    for stack, name in enumerate(_names(result, settings)):
        write_sequence(report.folder / name, result.frames(frames, stack), "frame", frames)
        report.say(f"{name} holds {len(frames)} frames.")
    report.add(frames=list(frames))


def write_bins(result: Reconstruction, settings: BinSettings, report: Report) -> Bins:
    bins = sort_into_bins(result, settings.bins, settings.binning)
    for stack, name in enumerate(_names(result, settings)):
        write_sequence(report.folder / name, bins.volumes(stack), "bin")
        report.say(f"{name} holds {settings.bins} breathing bins, from {bins.names[0]} to {bins.names[-1]}.")
    write_table(report.folder / "bins.csv", {"frame": range(len(result)), "bin": bins.bin_of})
    summary, kept = bins.summary(), float((bins.bin_of >= 0).mean())
    report.add(bins=summary, data_kept=kept)
    gaps = max(entry["gaps"] for entry in summary)
    lacking = ""
    if gaps:
        lacking = f"; up to {gaps} of the {len(result.scan.positions)} positions have no slice in some bin"
    report.say(f"The bins keep {kept:.0%} of the slices{lacking}.")
    return bins


def _names(result: Reconstruction, settings: BinSettings) -> list[str]:
    others = [f"volumes-stack{stack}" for stack in range(1, len(result.scan.stacks))]
    return [name + ENDINGS[settings.format] for name in ("volumes", *others)]
