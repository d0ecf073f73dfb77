from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import Settings, setting
from respmotion.settings.reconstruct import SeriesChoice, VolumeOutput

REFERENCES = ("median", "end-exhale", "end-inhale", "mid-position")


@dataclass(frozen=True, kw_only=True)
class FusionSettings(Settings):
    reference: str = setting(
        "median",
        "Reference",
        f"The breathing state to hold: {', '.join(REFERENCES)}, or a frame number.",
        suggestions=REFERENCES,
    )
    mask_frame: int | None = setting(
        None,
        "Frame of the mask",
        "The frame that a single mask was drawn on. Default: the one that it fits best.",
        limits=(0, 1e6),
        advanced=True,
    )
    smoothing: str = setting(
        "ema",
        "Trace smoothing",
        "Exponential moving average, Savitzky-Golay, or none.",
        choices=("ema", "savgol", "none"),
        advanced=True,
    )
    alpha: float = setting(
        2.0,
        "Alpha",
        "How much less a frame counts the further it is from the reference.",
        limits=(0, 50),
        advanced=True,
    )
    beta: float = setting(
        1.0,
        "Beta",
        "How much less a frame counts the worse its organ boundaries match.",
        limits=(0, 50),
        advanced=True,
    )
    band: float = setting(
        5.0,
        "Boundary band",
        "Width of the band around organ boundaries.",
        unit="voxels",
        limits=(1, 50),
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference not in REFERENCES and not self.reference.isdecimal():
            raise InputError(
                f"--reference: '{self.reference}' is neither {', '.join(REFERENCES)} nor a frame number"
            )


@dataclass(frozen=True, kw_only=True)
class BreathholdSettings(VolumeOutput, FusionSettings, SeriesChoice):
    mask: Path | None = setting(
        None,
        "Organ mask",
        "One mask for each frame, or one mask drawn on one frame. Without it, moving organs are found.",
    )
    trace: Path | None = setting(
        None,
        "Breathing trace",
        "CSV, Varian .vxp, Siemens .resp or BIDS physio. Without it, the images give the signal.",
    )
    model: Path | None = setting(
        None,
        "Organ network",
        "Outlines each frame: what train wrote, or a MONAI bundle or checkpoint. Needs torch.",
        advanced=True,
    )
    surrogate: str = setting(
        "measured",
        "Breathing signal",
        "measured: the trace, or the organs' motion. learned: a network that aligns images and trace. Needs torch.",
        choices=("measured", "learned"),
        advanced=True,
    )
    surrogate_model: Path | None = setting(
        None,
        "Learned signal",
        "The surrogate.npz of an earlier series, to apply and not train.",
        advanced=True,
    )
    frame_interval: float | None = setting(
        None,
        "Frame interval",
        "Time between frames, where the files lack it.",
        unit="s",
        limits=(0.001, 600),
        advanced=True,
    )
    slice_by_slice: bool = setting(
        False,
        "Slice by slice",
        "The input is a slice-by-slice scan, although its files do not give each slice a time.",
        advanced=True,
    )
    voxel: float | None = setting(
        None,
        "Voxel size",
        "Of the volume made from a slice-by-slice scan. Default: 2 mm, or that of smaller pixels.",
        unit="mm",
        limits=(0.3, 10),
        advanced=True,
    )
    dicom: bool = setting(False, "Write DICOM", "Also write derived DICOM, in the study of the DICOM input.")
    save_fields: bool = setting(
        False, "Keep motion fields", "Write the field from the reference to each frame."
    )
    compact_fields: bool = setting(
        False,
        "Compact fields",
        "Write fields on their own coarse grid: the same motion, far smaller.",
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask and self.model:
            raise InputError("--mask and --model both give the organs; use one")
        if self.trace and self.surrogate_model:
            raise InputError("--trace and --surrogate-model both give the signal; use one")

    @property
    def needs_torch(self) -> bool:
        return bool(self.model or self.learns)

    @property
    def learns(self) -> bool:
        return bool(self.surrogate_model or self.surrogate == "learned")
