from dataclasses import replace

from respmotion.errors import InputError
from respmotion.settings.compound import CompoundSettings
from respmotion.settings.pet import PetSettings
from respmotion_slicer.logic import JobLogic, inherit_warning
from respmotion_slicer.scene import Node
from respmotion_slicer.state import Source
from respmotion_slicer.tasks import Steps, Task
from respmotion_slicer.worker import scratch_folder

VIEW_ROLES = ("View0", "View1", "View2", "View3")


class ApplicationLogic(JobLogic):
    """Each task gives a chart, which refers to `Before`, `After` and `Checks`. Without inputs, the panel's are used."""

    def compound(
        self, views: list[Source] | None = None, settings: CompoundSettings | None = None
    ) -> Task[Node]:
        from ManifoldMotionLib.application_nodes import add_compounded
        from respmotion_slicer.sources import require_one_patient

        if views is None:
            views = list(filter(None, map(self.state.reference, VIEW_ROLES)))
            settings = settings or self.state.under("compound_").settings(CompoundSettings)
        if len(views) < 2:
            raise InputError("choose at least two views")
        require_one_patient(views)

        def steps() -> Steps[Node]:
            with scratch_folder() as scratch:
                ours = replace(settings or CompoundSettings(), format="nrrd")
                result = add_compounded(*(yield from self.into_scene("compound", views, ours, scratch)))
                self.state.refer("Compounded", result)
                return result

        return Task(steps())

    def correct_pet(
        self, gates: Source | None = None, motion: Source | None = None, settings: PetSettings | None = None
    ) -> Task[Node]:
        """Without `motion`, it comes from the current reconstruction."""
        from ManifoldMotionLib.application_nodes import add_corrected
        from respmotion_slicer.folders import write_files
        from respmotion_slicer.geometry import points_of
        from respmotion_slicer.sources import require_one_patient, staged

        state, aligned = self.state, self.state.reference("Result")
        if gates is None:
            gates, motion = state.reference("Gates") or state["pet_folder"], state.reference("Motion")
            point = (lesion := state.reference("Lesion")) and ",".join(map(str, points_of(lesion)[0]))
            settings = settings or state.under("pet_").settings(PetSettings, point=point)
        chosen = replace(settings or PetSettings(), format="nrrd")
        if not gates or not (motion or chosen.motion or aligned):
            raise InputError("choose the PET gates, and either choose a motion series or align a scan")
        require_one_patient([gates, motion])

        def steps() -> Steps[Node]:
            with scratch_folder() as scratch:
                path = staged(motion, scratch / "motion").path if motion else chosen.motion
                if not path and aligned:
                    write_files(aligned.GetNodeReference("Data"), path := scratch / "motion")
                folder, report = yield from self.into_scene(
                    "pet", gates, replace(chosen, motion=path), scratch
                )
                inherit_warning(report, motion)
                result = add_corrected(folder, report)
                self.state.refer("Corrected", result)
                return result

        return Task(steps())
