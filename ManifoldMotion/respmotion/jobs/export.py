from dataclasses import replace
from pathlib import Path

from respmotion.io.sequences import ENDINGS, write_sequence
from respmotion.jobs.report import Report
from respmotion.reconstruction.bins import typical_frames
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import ExportSettings


def run(folder: Path, settings: ExportSettings, report: Report) -> None:
    result = open_reconstruction(folder)
    report.add(inputs=result.scan.summary(), method=result.method)
    write_volumes(result, settings, report)
    draw_overview(result, report)


def draw_overview(result: Reconstruction, report: Report) -> None:
    if report.pictures:
        from respmotion.jobs.pictures.reconstruction import draw_reconstruction

        with report.timed("draw"):
            draw_reconstruction(result, report.folder / "overview.png")


def write_volumes(result: Reconstruction, settings: ExportSettings, report: Report) -> None:
    frames = (
        parse_frames(settings.frames, len(result))
        if settings.frames
        else typical_frames(result, settings.bins)
    )
    for stack in range(len(result.scan.stacks)):
        name = ("volumes" if stack == 0 else f"volumes-stack{stack}") + ENDINGS[settings.format]
        series = result.frames(frames, stack)
        if settings.frames:
            write_sequence(report.folder / name, series, "frame", frames)
        else:
            write_sequence(report.folder / name, replace(series, times=None), "bin")
        what = "frames" if settings.frames else "breathing bins, from exhale to inhale"
        report.say(f"{name} holds {len(frames)} {what}.")
    report.add(frames=list(frames))
