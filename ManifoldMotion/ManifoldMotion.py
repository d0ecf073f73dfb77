from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from ManifoldMotionLib.clicks import follow_clicks
from ManifoldMotionLib.dicom_plugin import SliceScanPlugin
from ManifoldMotionLib.logic import ReconstructionLogic
from ManifoldMotionLib.watcher import watcher
from respmotion_slicer.panel import Panel
from respmotion_slicer.startup import add_sample, start_application


class ManifoldMotion(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Manifold Motion"
        parent.categories = ["Sequences"]
        parent.dependencies = ["Sequences", "Plots", "Segmentations", "Markups", "SampleData"]
        parent.contributors = ["RespiratoryMotion contributors"]
        parent.helpText = (
            "Sorts 2D slices taken in free breathing into 4D MRI. Choose a scan, press Align, and scrub "
            "through the result. This is research software, not a medical device."
        )
        parent.acknowledgementText = "Builds on C. F. Baumgartner's PhD thesis on manifold alignment."
        if not hasattr(slicer.modules, "dicomPlugins"):
            slicer.modules.dicomPlugins = {}
        slicer.modules.dicomPlugins["ManifoldMotionSliceScanPlugin"] = SliceScanPlugin

    def setup(self) -> None:
        start_application()
        watcher.start()
        follow_clicks()
        add_sample("ManifoldMotion", "Breathing slices", Path(self.resourcePath("Icons/ManifoldMotion.png")))


class ManifoldMotionLogic(ReconstructionLogic):
    pass


class ManifoldMotionWidget(Panel):
    def setup(self) -> None:
        from ManifoldMotionLib.application_sections import CompoundSection, PetSection
        from ManifoldMotionLib.export_section import ExportSection
        from ManifoldMotionLib.load_section import LoadSection
        from ManifoldMotionLib.plan_section import PlanSection
        from ManifoldMotionLib.result_sections import AlignSection, EmbeddingSection, ScrubSection
        from ManifoldMotionLib.track_section import TrackSection

        Panel.setup(self)
        self.build(
            ManifoldMotionLogic(),
            LoadSection,
            AlignSection,
            EmbeddingSection,
            ScrubSection,
            PlanSection,
            ExportSection,
            TrackSection,
            CompoundSection,
            PetSection,
        )


class ManifoldMotionTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_reconstruction()

    def test_reconstruction(self) -> None:
        from ManifoldMotionLib.selftest import check_reconstruction

        check_reconstruction(self, ManifoldMotionLogic())
        self.delayDisplay("Test passed")
