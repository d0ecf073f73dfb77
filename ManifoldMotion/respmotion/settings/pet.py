from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import setting
from respmotion.settings.reconstruct import SeriesChoice, VolumeOutput


@dataclass(frozen=True, kw_only=True)
class PetSettings(VolumeOutput, SeriesChoice):
    motion: Path | None = setting(
        None,
        "Motion",
        "A gated MR or CT series with a frame for each gate, or the folder that reconstruct wrote.",
    )
    reference: str = setting(
        "end-exhale",
        "Correct to",
        "The state to correct to: end-exhale, end-inhale, median, or a gate's number.",
        suggestions=("end-exhale", "end-inhale", "median"),
    )
    gates: Path | None = setting(
        None, "Gate table", "CSV with gate, start and end on the MR scan's clock; or with gate and duration."
    )
    binning: str = setting(
        "none",
        "Gates are bins of",
        "With a reconstruction and no gate times: amplitude, from exhale to inhale, or phase, from inhale.",
        choices=("none", "amplitude", "phase"),
    )
    point: str | None = setting(
        None,
        "Point",
        "x,y,z in LPS mm for the profiles: x and y have the opposite sign of Slicer's R and A. "
        "Default: where the correction gains most.",
    )
    save_fields: bool = setting(
        False, "Write fields", "Write the field from the reference to each gate.", advanced=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference not in ("end-exhale", "end-inhale", "median") and not self.reference.isdecimal():
            raise InputError(
                f"--reference: '{self.reference}' is neither end-exhale, end-inhale, median nor a number"
            )
