"""What a module adds to the application when that has started."""

from pathlib import Path

import slicer

from respmotion_slicer.views import register_layouts


def register(module: str, sample: str, icon: Path) -> None:
    import SampleData

    def make_phantom(_: object) -> None:
        slicer.util.selectModule(module)
        slicer.util.getModuleWidget(module).sections[0].phantom.start()

    register_layouts()
    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="RespiratoryMotion",
        sampleName=sample,
        customDownloader=make_phantom,
        thumbnailFileName=str(icon),
    )
