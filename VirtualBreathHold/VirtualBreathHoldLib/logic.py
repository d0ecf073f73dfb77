from dataclasses import replace
from pathlib import Path
from typing import Any

from respmotion.errors import InputError
from respmotion.jobs.report import in_words
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion_slicer.logic import JobLogic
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

    def with_times(self, settings: BreathholdSettings, times: Any, scratch: Path) -> BreathholdSettings:
        """Only even times can be passed on; uneven ones are not passed off as even."""
        steps = times[1:] - times[:-1]
        even = steps.max() < 1.05 * steps.min()
        return replace(
            settings, frame_interval=settings.frame_interval or (float(steps.mean()) if even else None)
        )
