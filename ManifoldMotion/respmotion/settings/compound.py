from dataclasses import dataclass

from respmotion.settings.base import setting
from respmotion.settings.reconstruct import InhaleChoice, VolumeOutput


@dataclass(frozen=True, kw_only=True)
class GatingSettings(InhaleChoice):
    aligned: bool = setting(
        False, "Already aligned", "The views share a frame of reference, and are not registered."
    )
    binning: str = setting(
        "cycle",
        "Bins by",
        "cycle: even depths, breathing in and out. grid: the thesis's five by five on self-aligning manifolds.",
        choices=("cycle", "grid"),
        advanced=True,
    )
    depths: int = setting(
        10, "Depths", "Steps from exhale to inhale, for cycle.", limits=(2, 25), advanced=True
    )


@dataclass(frozen=True, kw_only=True)
class CompoundSettings(VolumeOutput, GatingSettings):
    pass
