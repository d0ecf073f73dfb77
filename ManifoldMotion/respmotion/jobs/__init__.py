"""A job reads its inputs, calls a method, and writes a result folder. Importing this loads no numerics."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from respmotion.errors import InputError
from respmotion.io.ledger import keeping_ledger
from respmotion.jobs.output import results_among, whole_or_nothing
from respmotion.jobs.report import Report
from respmotion.settings.base import Settings, settings_of
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.compound import CompoundSettings
from respmotion.settings.pet import PetSettings
from respmotion.settings.reconstruct import ExportSettings, PlanSettings, ReconstructSettings
from respmotion.settings.register import RegisterSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.settings.track import TrackSettings
from respmotion.settings.train import EvaluateSettings, TrainSettings


@dataclass(frozen=True)
class Job:
    """Its work is the function `run(*inputs, settings, report)` in the module of its name."""

    name: str
    summary: str
    settings: type[Settings]
    inputs: tuple[tuple[str, str], ...] = ()  # name and help
    many: bool = False  # its one input is a list

    def run(
        self,
        inputs: Sequence[Path],
        output: Path,
        settings: Settings,
        overwrite: bool = False,
        pictures: bool = True,
    ) -> dict[str, Any]:
        if len(inputs) != len(self.inputs) and not self.many:
            raise InputError(f"{self.name} takes {len(self.inputs)} inputs, not {len(inputs)}")
        with (
            whole_or_nothing(output, overwrite, [*inputs, *settings.paths()]) as folder,
            keeping_ledger(output, self._names(inputs, settings)) as ledger,
        ):
            report = Report(self.name, settings, folder, pictures, output)
            for earlier in sorted(results_among([*inputs, *settings.paths()])):
                report.inherit(earlier)
            with report.checking_convergence():
                import_module(f"respmotion.jobs.{self.name}").run(
                    *([inputs] if self.many else inputs), settings, report
                )
            report.say(*ledger.notes)
            return report.write()

    def _names(self, inputs: Sequence[Path], settings: Settings) -> dict[Path, str]:
        """What the command's help calls each file or folder that was given."""
        options = {getattr(settings, s.name): s.option for s in settings_of(type(settings)) if s.kind is Path}
        if self.many:
            return options | {path: f"{self.inputs[0][0].upper()} {n}" for n, path in enumerate(inputs)}
        return options | {path: name.upper() for path, (name, _) in zip(inputs, self.inputs)}


SCAN_INPUT = ("input", "a DICOM folder, a 4D NRRD or NIfTI, or a folder of numbered images")
_RESULT_INPUT = ("result", "the folder that reconstruct wrote")
JOBS = {
    job.name: job
    for job in (
        Job(
            "reconstruct",
            "sort a free-breathing slice-by-slice scan into 4D volumes",
            ReconstructSettings,
            (SCAN_INPUT,),
        ),
        Job(
            "export",
            "write more frames of a reconstruction",
            ExportSettings,
            (_RESULT_INPUT,),
        ),
        Job(
            "plan",
            "write bins, summary volumes and a target's motion for treatment planning",
            PlanSettings,
            (_RESULT_INPUT,),
        ),
        Job("track", "follow targets in 3D, one slice at a time", TrackSettings, (SCAN_INPUT,)),
        Job(
            "breathhold",
            "fuse a free-breathing series or slice-by-slice scan into one sharp, quiet volume",
            BreathholdSettings,
            (("input", f"{SCAN_INPUT[1]}; or {_RESULT_INPUT[1]}"),),
        ),
        Job(
            "compound",
            "gate ultrasound views by breathing, and compound them",
            CompoundSettings,
            (("view", "a series of 2D or 3D frames"),),
            many=True,
        ),
        Job(
            "pet",
            "correct gated PET for breathing",
            PetSettings,
            (("pet", "the gates, as DICOM or volumes"),),
        ),
        Job(
            "register",
            "find the field that takes each point of one image to its place in another",
            RegisterSettings,
            (("fixed", "the image whose grid the field is on"), ("moving", "the image to align with it")),
        ),
        Job(
            "train",
            "train a network that outlines organs, for breathhold --model",
            TrainSettings,
            (("input", "a series, or a folder of numbered volumes"),),
        ),
        Job("evaluate", "rerun both papers' experiments on the simulator", EvaluateSettings),
        Job("simulate", "make a scan of a breathing phantom, with its truth", SimulateSettings),
        Job("demo", "simulate, reconstruct, and show the errors against the truth", Settings),
    )
}


def run(
    job: str, *inputs: os.PathLike | str, output: os.PathLike | str, overwrite: bool = False, **settings: Any
) -> dict[str, Any]:
    """Does what the command of that name does, and returns its report."""
    if job not in JOBS:
        raise InputError(f"there is no job '{job}'; there are: {', '.join(JOBS)}")
    return JOBS[job].run(
        [Path(path) for path in inputs], Path(output), JOBS[job].settings(**settings), overwrite
    )
