from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import Settings, setting

METHODS = (
    "joint",
    "sam",
    "sga-sim",
    "sga-reg",
    "sga-nn",
    "sga-lem",
    "icp",
    "full",
    "jmr",
    "imbased",
    "pbnav",
)
SLICE_ORDERS = ("ascending", "descending", "interleaved", "sequential")


@dataclass(frozen=True, kw_only=True)
class SeriesChoice(Settings):
    series: str | None = setting(
        None,
        "Series",
        "The DICOM series to read when there are several, as `info` lists them. "
        "A list such as 3,4, or `all`, joins series that are parts of one scan.",
    )


@dataclass(frozen=True, kw_only=True)
class ScanSettings(SeriesChoice):
    timing: Path | None = setting(
        None,
        "Timing table",
        "CSV of acquisition times, with the columns position, sample and time, or file and time.",
        advanced=True,
    )
    slice_order: str | None = setting(
        None,
        "Slice order",
        f"For scans without a time for each slice: {', '.join(SLICE_ORDERS)}, or a list such as 0,2,4,1,3.",
        advanced=True,
    )
    slice_interval: float | None = setting(
        None,
        "Slice interval",
        "Time from one slice to the next; goes with the slice order.",
        unit="s",
        limits=(0.001, 60),
        advanced=True,
    )
    keep_frames: str | None = setting(
        None,
        "Frames to keep",
        "Use only the frames START:STOP of the scan, such as 200: or :900. They then count from 0.",
        advanced=True,
    )

    def kept_frames(self, count: int) -> range:
        """Of a scan of `count` frames. STOP is not kept, and a negative number counts from the end."""
        start, stop = self._kept_ends()
        if not (kept := range(count)[start:stop]):
            raise InputError(
                f"--keep-frames: '{self.keep_frames}' keeps none of the scan's frames, 0 to {count - 1}"
            )
        return kept

    def _kept_ends(self) -> tuple[int | None, int | None]:
        try:
            start, stop = (int(end) if end.strip() else None for end in (self.keep_frames or ":").split(":"))
        except ValueError:
            raise InputError(f"--keep-frames: '{self.keep_frames}' is not START:STOP") from None
        return start, stop

    def __post_init__(self) -> None:
        super().__post_init__()
        self._kept_ends()
        if self.slice_interval and not self.slice_order:
            raise InputError("--slice-interval needs --slice-order")
        if self.timing and self.slice_order:
            raise InputError("--timing and --slice-order both give the order; use one")


@dataclass(frozen=True, kw_only=True)
class InhaleChoice(Settings):
    inhale_frame: int | None = setting(
        None,
        "A frame at inhale",
        "Needed only if a check says that the images do not show which end of the breath is inhale.",
        limits=(0, 1e6),
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class AlignSettings(InhaleChoice):
    method: str = setting(
        METHODS[0], "Method", "How slices of one breathing state are found.", choices=METHODS
    )
    acquired_only: bool = setting(
        False,
        "Acquired slices only",
        "Stack the nearest acquired slices, as the thesis's methods do: noisier, and less exact.",
        advanced=True,
    )
    navigator: Path | None = setting(
        None,
        "Navigator",
        "A navigator or breathing trace. pbnav needs one; joint uses it as far as the images bear it out.",
        advanced=True,
    )
    dimensions: int | None = setting(
        None,
        "Dimensions",
        "Dimensions d of the embedding. Default: 4 for sam, otherwise 3.",
        limits=(1, 8),
        advanced=True,
    )
    neighbour_share: float | None = setting(
        None,
        "Neighbours",
        "Neighbours k, as a share of a position's samples. Default: 0.3 for sam, otherwise 0.7.",
        limits=(0.01, 1),
        advanced=True,
    )
    mu: float | None = setting(
        None,
        "Coupling mu",
        "Weight of the links between positions. Each method has its own default.",
        limits=(1e-9, 1e4),
        advanced=True,
    )
    sigma: float | None = setting(
        None,
        "Kernel width sigma",
        "Width of the kernel between positions, on normalised distances. Default: 0.15 for sam, otherwise 0.5.",
        limits=(0.05, 10),
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "joint" and any((self.dimensions, self.neighbour_share, self.mu, self.sigma)):
            raise InputError(
                "--dimensions, --neighbour-share, --mu and --sigma are for the thesis's methods; joint has none"
            )


@dataclass(frozen=True, kw_only=True)
class VolumeOutput(Settings):
    format: str = setting(
        "nrrd", "Format", "File format of the volumes.", choices=("nrrd", "nifti"), advanced=True
    )


@dataclass(frozen=True, kw_only=True)
class BinSettings(VolumeOutput):
    bins: int = setting(10, "Bins", "Number of breathing bins.", limits=(2, 50))
    binning: str = setting(
        "amplitude",
        "Sort by",
        "amplitude: even depths from exhale to inhale. phase: even times from one inhale to the next.",
        choices=("amplitude", "phase"),
    )


@dataclass(frozen=True, kw_only=True)
class ExportSettings(BinSettings):
    frames: str | None = setting(
        None, "Frames", "Frames to write, as START:STOP:STEP. Without it, the breathing bins are written."
    )


@dataclass(frozen=True, kw_only=True)
class PlanSettings(BinSettings):
    contour: Path | None = setting(None, "Contour", "A mask of the target, to carry to every frame.")
    contour_frame: int | None = setting(
        None,
        "Contour's frame",
        "The frame that the contour was drawn on. In Slicer, by default the one shown.",
        limits=(0, 1e6),
    )
    contour_bin: str | None = setting(
        None,
        "Contour's bin",
        "If the contour was drawn on a sorted volume instead: exhale, inhale, or the number of a bin, from 0.",
        suggestions=("exhale", "inhale"),
    )
    dicom_of: Path | None = setting(
        None, "DICOM", "The scan's own DICOM folder. Each bin is then also written as a series of that study."
    )


@dataclass(frozen=True, kw_only=True)
class ReconstructSettings(ExportSettings, AlignSettings, ScanSettings):
    pass
