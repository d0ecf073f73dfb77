"""What every logic class does. None of it needs a widget."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from respmotion.errors import InputError
from respmotion.settings.base import Settings
from respmotion.settings.simulate import SimulateSettings
from respmotion_slicer.scene import UNRELIABLE_MARK, sequence_of
from respmotion_slicer.state import Source, State
from respmotion_slicer.tasks import Progress, Steps, Task
from respmotion_slicer.worker import run_command, scratch_folder

type Report = dict[str, Any]


def inherit_warning(report: Report, source: Source) -> None:
    """The command sees a sequence only as voxels, so it cannot know that they came from an unreliable result."""
    sequence = sequence_of(source) if isinstance(source, slicer.vtkMRMLNode) else None
    if sequence and sequence.GetAttribute(UNRELIABLE_MARK):
        detail = "The input was made from an alignment that failed a check."
        report["checks"].append({"check": "Input", "outcome": "failed", "detail": detail, "essential": True})
        report["reliable"] = False


class JobLogic(ScriptedLoadableModuleLogic):
    """Methods that take long give a `Task`: call its `wait()`."""

    PHANTOM: SimulateSettings

    @property
    def state(self) -> State:
        return State(self.getParameterNode())

    def to_folder(
        self, job: str, source: Source | None, output: Path | str, settings: Settings, overwrite: bool = False
    ) -> Task[Report]:
        """As the command does. The scene is left alone."""

        def steps() -> Steps[Report]:
            with scratch_folder() as scratch:
                options = ["--overwrite"] * overwrite
                return (yield from self.run(job, source, Path(output).absolute(), settings, scratch, options))

        return Task(steps())

    def make_phantom(self) -> Task[Path]:
        """Makes it the source, and gives the folder that also holds its truth."""
        folder = Path(slicer.app.cachePath, "RespiratoryMotion", self.PHANTOM.kind)

        def steps() -> Steps[Path]:
            with scratch_folder() as scratch:
                yield from self.run("simulate", None, folder, self.PHANTOM, scratch, ["--overwrite"])
            self.state.source = folder / "dicom"
            return folder

        return Task(steps())

    def into_scene(
        self,
        job: str,
        source: Source,
        settings: Settings,
        scratch: Path,
        keep: Path | str | None = None,
    ) -> Steps[tuple[Path, Report]]:
        """Runs a job whose result is about to be loaded. Its files are in `keep`, or else in `scratch`."""
        folder = Path(keep).expanduser().absolute() if keep else scratch / "result"
        report = yield from self.run(job, source, folder, settings, scratch, ["--no-pictures"])
        inherit_warning(report, source)
        yield Progress("Loading the result", 100, idle=True)
        return folder, report

    def run(
        self,
        job: str,
        source: Source | None,
        output: Path,
        settings: Settings,
        scratch: Path,
        options: list[str],
    ) -> Steps[Report]:
        yield from self.command(job, source, settings, scratch, ["-o", str(output), *options])
        return json.loads((output / "report.json").read_text())

    def command(
        self, job: str, source: Source | None, settings: Settings, scratch: Path, options: list[str]
    ) -> Steps[str]:
        from respmotion_slicer.sources import staged

        yield Progress("Preparing", idle=True)
        inputs = []
        for number, one in enumerate(source if isinstance(source, list) else [source] * (source is not None)):
            path, times = staged(one, scratch / f"input{number}")
            inputs.append(path)
            settings = settings if times is None else self.with_times(settings, times, scratch)
        paths: dict[str, Any] = {n: v.absolute() for n, v in vars(settings).items() if isinstance(v, Path)}
        try:
            return (
                yield from run_command(
                    [job, *inputs, *replace(settings, **paths).as_options(), *options], scratch
                )
            )
        except InputError as error:
            text = str(error)
            for path in (path for path in inputs if path.is_relative_to(scratch)):
                text = text.replace(str(path), "the input")
            raise InputError(text) from None

    def with_times(self, settings: Any, times: Any, scratch: Path) -> Settings:
        """Settings that carry the times of frames which had to be written as separate files."""
        return settings

    def source_or_chosen(self, source: Source | None) -> Source:
        if (source := self.state.source if source is None else source) is None:
            raise InputError("choose a folder, a file or a sequence first")
        return source
