from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import setting
from respmotion.settings.reconstruct import InhaleChoice, ScanSettings


@dataclass(frozen=True, kw_only=True)
class TrackerSettings(InhaleChoice):
    method: str = setting(
        "joint",
        "Tracker",
        "aamm is the thesis's autoadaptive model.",
        choices=("joint", "aamm"),
        advanced=True,
    )
    no_adaptation: bool = setting(
        False, "No adaptation", "Learn nothing after the calibration.", advanced=True
    )
    no_crossing: bool = setting(
        False, "No crossing slice", "For aamm: do without the coronal slice.", advanced=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.no_crossing and self.method != "aamm":
            raise InputError("--no-crossing is for --method aamm")


@dataclass(frozen=True, kw_only=True)
class FollowSettings(TrackerSettings):
    calibration: int | None = setting(
        None,
        "Calibration",
        "How many of the first slices calibrate. Default: ten at each position, and at least three breaths.",
        limits=(1, 1e6),
    )
    exhale: Path | None = setting(
        None, "Breath-hold", "A scan of the same positions at exhale. Without it, the calibration gives one."
    )
    points: Path | None = setting(
        None, "Points", "Targets at exhale: CSV with x, y and z in LPS mm, or a Slicer markups file."
    )
    latency: float = setting(
        0.0, "Latency", "Predict each position this far past its slice.", unit="s", limits=(0, 2)
    )
    save_motion: bool = setting(
        False, "Save the motion", "Also write every frame's field, and the slices.", advanced=True
    )


@dataclass(frozen=True, kw_only=True)
class TrackSettings(FollowSettings, ScanSettings):
    pass
