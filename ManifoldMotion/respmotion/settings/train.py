from dataclasses import dataclass
from pathlib import Path

from respmotion.settings.base import Settings, setting
from respmotion.settings.reconstruct import SeriesChoice


@dataclass(frozen=True, kw_only=True)
class TrainSettings(SeriesChoice):
    mask: Path | None = setting(
        None, "Organ mask", "One mask for each image, or one that is carried through a series."
    )
    mask_frame: int | None = setting(
        None,
        "Mask drawn on frame",
        "Default: the frame that a single mask fits best.",
        limits=(0, 1e6),
        advanced=True,
    )
    steps: int = setting(
        400, "Training steps", "Several patients need about 1000.", limits=(20, 1e6), advanced=True
    )
    side: int = setting(
        48,
        "Network size",
        "The size at which a volume is seen.",
        unit="voxels",
        limits=(32, 128),
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Settings):
    quick: bool = setting(
        False, "Quick", "One tiny subject: it shows that the experiments run, and little more."
    )
    only: str = setting(
        "all",
        "Experiment",
        "Run one of them alone.",
        choices=("all", "coronal", "mu", "sagittal", "tracking", "pet", "fusion", "surrogate", "smoothers"),
    )
