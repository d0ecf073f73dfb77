"""What a module adds to the application.

Modules call this from `setup()`, which Slicer runs whenever it loads one. The application's `startupCompleted()` would
not do: it has already fired when a module is dropped on the window.
"""

from pathlib import Path
from typing import Any

import slicer

from respmotion_slicer.charts import mend_stored_charts
from respmotion_slicer.filing import adopt_stored_folders
from respmotion_slicer.layouts import start_layouts
from respmotion_slicer.state import State


def start_application() -> None:
    """What both modules share. It is needed once, and VirtualBreathHold depends on the module that calls it."""

    def scene_opened(*_: Any) -> None:
        mend_stored_charts()
        adopt_stored_folders()
        for module in ("ManifoldMotion", "VirtualBreathHold"):
            if node := slicer.mrmlScene.GetSingletonNode(module, "vtkMRMLScriptedModuleNode"):
                State(node).withhold_stored_paths()

    start_layouts()
    slicer.mrmlScene.AddObserver(
        slicer.mrmlScene.EndImportEvent, scene_opened, 2.0
    )  # before results are shown
    scene_opened()


def add_sample(module: str, sample: str, icon: Path) -> None:
    """A button in the Sample Data module that simulates the module's phantom."""
    import SampleData

    def make_phantom(_: object) -> None:
        slicer.util.selectModule(module)
        slicer.util.getModuleWidget(module).sections[0].phantom.start()

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="RespiratoryMotion",
        sampleName=sample,
        uris=[],  # there is nothing to download, but Slicer measures both lists
        fileNames=[],
        customDownloader=make_phantom,
        thumbnailFileName=str(icon),
    )
