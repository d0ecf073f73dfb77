import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ManifoldMotionLib.application_logic import ApplicationLogic
from ManifoldMotionLib.watcher import watcher
from respmotion.errors import InputError
from respmotion.settings.base import Settings
from respmotion.settings.reconstruct import (
    BinSettings,
    ExportSettings,
    PlanSettings,
    ReconstructSettings,
    ScanSettings,
)
from respmotion.settings.simulate import SimulateSettings
from respmotion.settings.track import TrackSettings
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import Node
from respmotion_slicer.state import Source
from respmotion_slicer.tasks import Steps, Task
from respmotion_slicer.worker import scratch_folder

if TYPE_CHECKING:
    from ManifoldMotionLib.replay import Replay
    from ManifoldMotionLib.scrubber import Scrubber


def _without_files(report: Report) -> Report:
    report["summary"] = [line for line in report["summary"] if line.split()[0] not in report["files"]]
    return report


class ReconstructionLogic(ApplicationLogic):
    """Sources and settings that are left out come from the parameter node."""

    PHANTOM = SimulateSettings(orientation="coronal", gated=True, gap=5, positions=16, samples=40)

    def __init__(self) -> None:
        super().__init__()
        watcher.start()

    @property
    def current(self) -> "Scrubber | None":
        return watcher.follower_of(self.state.reference("Result"))

    def describe(self, source: Source | None = None, settings: ScanSettings | None = None) -> Task[Report]:
        """What `respmotion info --json` prints."""
        source, settings = self.source_or_chosen(source), settings or self.state.settings(ScanSettings)

        def steps() -> Steps[Report]:
            with scratch_folder() as scratch:
                return json.loads((yield from self.command("info", source, settings, scratch, ["--json"])))

        return Task(steps())

    def reconstruct(
        self, source: Source | None = None, settings: ReconstructSettings | None = None
    ) -> "Task[Scrubber]":
        """Adds the result to the scene, beside any earlier ones."""
        from ManifoldMotionLib.result_nodes import add_result
        from respmotion.jobs.report import in_words

        source = self.source_or_chosen(source)
        # Frames are rebuilt on demand, so the command need not write any but one.
        settings = replace(settings or self.state.settings(ReconstructSettings), frames="0", format="nrrd")

        def steps() -> "Steps[Scrubber]":
            with scratch_folder() as scratch:
                folder, report = yield from self.into_scene("reconstruct", source, settings, scratch)
                browser = add_result(folder, report, in_words(_without_files(report)))
                scrubber = watcher.attach(browser)
                self.state.refer("Result", browser)
                return scrubber

        return Task(steps())

    def to_sequence(self, settings: BinSettings | None = None) -> Task[Node]:
        """A real sequence, which holds all its frames in memory."""
        from ManifoldMotionLib.sequences import exported_sequence

        return Task(exported_sequence(self.required(), settings or self.state.settings(ExportSettings)))

    def to_files(
        self, output: Path | str, settings: ExportSettings | None = None, pictures: bool = False
    ) -> Task[Report]:
        from respmotion_slicer.folders import write_files

        data, settings = self.required().data, settings or self.state.settings(ExportSettings)

        def steps() -> Steps[Report]:
            with scratch_folder() as scratch:
                write_files(data, scratch / "result")
                options = ["--no-pictures"] * (not pictures)
                return (
                    yield from self.run(
                        "export", scratch / "result", Path(output).absolute(), settings, scratch, options
                    )
                )

        return Task(steps())

    def plan(
        self,
        settings: PlanSettings | None = None,
        contour: Node | None = None,
        output: Path | str | None = None,
        dicom: bool = False,
    ) -> Task[Node]:
        """Gives the sequence of bins, which refers to the rest. `output` keeps the files too.

        `contour` is a segmentation or label map, drawn on the frame that the settings name or else the one shown.
        """
        from ManifoldMotionLib.plan_nodes import add_plan
        from ManifoldMotionLib.sequences import exported_sequence
        from respmotion_slicer.folders import write_files
        from respmotion_slicer.sources import staged, staged_mask

        scrubber, chosen = self.required(), settings or self.state.settings(PlanSettings)
        if dicom and not output:
            raise InputError("DICOM needs a folder to save in")

        def steps() -> Steps[Node]:
            with scratch_folder() as scratch:
                ours = chosen
                if contour:
                    frame = ours.contour_frame
                    if frame is None and ours.contour_bin is None:
                        frame = scrubber.frame
                    ours = replace(ours, contour=staged_mask(contour, scratch / "mask"), contour_frame=frame)
                if dicom:
                    ours = replace(ours, dicom_of=staged(self.source_or_chosen(None), scratch / "scan").path)
                write_files(scrubber.data, scratch / "4d")
                folder, report = yield from self.into_scene("plan", scratch / "4d", ours, scratch, output)
                bins = yield from exported_sequence(scrubber, ours)
                add_plan(folder, _without_files(report), scrubber, bins)
                return bins

        return Task(steps())

    def track(
        self, source: Source | None = None, settings: TrackSettings | None = None, target: Node | None = None
    ) -> "Task[Replay]":
        """`target` is a list of points, a segmentation or a label map, at exhale. A copy of it will move."""
        from ManifoldMotionLib.replay import add_replay
        from respmotion_slicer.sources import staged_target

        if source is None:
            reading = vars(self.state.settings(ScanSettings))
            settings = settings or self.state.under("track_").settings(TrackSettings, **reading)
            target = target or self.state.reference("Target")
        source, chosen = self.source_or_chosen(source), replace(settings or TrackSettings(), save_motion=True)

        def steps() -> "Steps[Replay]":
            with scratch_folder() as scratch:
                points, mask = staged_target(target, scratch) if target else (chosen.points, None)
                folder, report = yield from self.into_scene(
                    "track", source, replace(chosen, points=points), scratch
                )
                replay = add_replay(folder, report, mask)
                self.state.refer("Tracking", replay.transform)
                return replay

        return Task(steps())

    def required(self) -> "Scrubber":
        if not (scrubber := self.current):
            raise InputError("align a scan first")
        return scrubber

    def with_times(self, settings: Settings, times: Any, scratch: Path) -> Settings:
        from respmotion.io.tables import write_table

        if not isinstance(settings, ScanSettings) or settings.timing or settings.slice_order:
            return settings
        write_table(scratch / "times.csv", {"file": [f"{n}.nrrd" for n in range(len(times))], "time": times})
        return replace(settings, timing=scratch / "times.csv")
