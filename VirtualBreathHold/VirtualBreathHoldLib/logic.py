from dataclasses import replace
from pathlib import Path
from typing import Any

from respmotion.errors import InputError
from respmotion.settings.base import Settings
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.settings.train import TrainSettings
from respmotion_slicer.logic import JobLogic, Report
from respmotion_slicer.scene import Node
from respmotion_slicer.state import Source
from respmotion_slicer.tasks import Steps, Task
from respmotion_slicer.worker import scratch_folder


class FusionLogic(JobLogic):
    PHANTOM = SimulateSettings(kind="volumes", volumes=10, pixel=3.5, noise=0.06)

    def fuse(
        self,
        source: Source | None = None,
        settings: BreathholdSettings | None = None,
        mask: Node | None = None,
        output: Path | str | None = None,
    ) -> Task[Node]:
        """Gives the fused volume, which refers to the rest of the result. `output` keeps the files too.

        Without a source, everything comes from the parameter node. `mask` is a segmentation or label map.
        """
        from respmotion.jobs.report import in_words
        from respmotion_slicer.sources import staged_mask
        from VirtualBreathHoldLib.result_nodes import add_result

        if source is None:
            settings = settings or self.state.settings(BreathholdSettings)
            mask, output = mask or self.state.reference("Mask"), output or self.state["output"]
        source, chosen = self.source_or_chosen(source), settings or BreathholdSettings()
        if chosen.dicom and not output:
            raise InputError("--dicom needs a folder to save in")

        def steps() -> Steps[Node]:
            with scratch_folder() as scratch:
                masked = replace(chosen, mask=staged_mask(mask, scratch / "mask")) if mask else chosen
                ours = replace(masked, save_fields=True, compact_fields=True)
                folder, report = yield from self.into_scene("breathhold", source, ours, scratch, output)
                self.state.refer("Result", fused := add_result(folder, report, in_words(report), source))
                return fused

        return Task(steps())

    def train(self) -> Task[Report]:
        """On the parameter node's source and mask. Its `model` then takes the mask's place."""
        from respmotion_slicer.sources import staged_mask

        state, source = self.state, self.source_or_chosen(None)
        if not (mask := state.reference("Mask")) or not state["train_output"]:
            raise InputError("choose a segmentation, and a folder to save the network in")
        settings, output = (
            state.under("train_").settings(TrainSettings, series=state["series"] or None),
            Path(state["train_output"]),
        )

        def steps() -> Steps[Report]:
            with scratch_folder() as scratch:
                masked = replace(settings, mask=staged_mask(mask, scratch / "mask"))
                folder, report = yield from self.into_scene("train", source, masked, scratch, output)
            state["model"], state["mask_frame"] = str(folder / "model.npz"), ""
            state.refer("Mask", None)
            return report

        return Task(steps())

    def with_times(self, settings: Settings, times: Any, scratch: Path) -> Settings:
        """Only even times can be passed on; uneven ones are not passed off as even."""
        if not isinstance(settings, BreathholdSettings):
            return settings
        steps = times[1:] - times[:-1]
        even = steps.max() < 1.05 * steps.min()
        return replace(
            settings, frame_interval=settings.frame_interval or (float(steps.mean()) if even else None)
        )
