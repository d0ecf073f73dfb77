import math
from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import Settings, setting, settings_of

_LARGEST_SHIFT_MM = 50
_NEED_TIMES = ("slice_time", "period", "irregularity", "lag", "coughs")
_NEED_MR = ("settling", "fading")
_NEED_SLICES = (*_NEED_TIMES, *_NEED_MR, "thickness", "curve", "creep", "shift", "shift_at", "prone")


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    kind: str = setting(
        "slices",
        "Kind of scan",
        "slices: one slice at a time, for reconstruct. volumes: a series in free breathing, for breathhold. "
        "phases: one breath, sorted as a 4D CT is. ultrasound: two views, for compound. pet: gates and their MR.",
        choices=("slices", "volumes", "phases", "ultrasound", "pet"),
    )
    modality: str = setting("MR", "Modality", "Contrast of the phantom.", choices=("MR", "CT"))
    volumes: int | None = setting(
        None,
        "Volumes",
        "Number of volumes, phases or gates. Default: 12, or 300 for ultrasound.",
        limits=(1, 1000),
    )
    anatomy: Path | None = setting(None, "Anatomy", "Your own volume, at exhale, in place of the phantom.")
    scheme: str = setting(
        "continuous",
        "Breathing scheme",
        "continuous: one irregular breathing recording. type1: every position sees the same states. "
        "type2: states drawn from the distribution of two navigators.",
        choices=("continuous", "type1", "type2"),
    )
    orientation: str = setting(
        "sagittal",
        "Orientation",
        "Orientation of the slices; mixed is sagittal with one coronal slice.",
        choices=("sagittal", "coronal", "axial", "mixed"),
    )
    order: str = setting(
        "interleaved",
        "Order",
        "Sweep through the positions, or finish each before the next.",
        choices=("interleaved", "sequential"),
    )
    gated: bool = setting(False, "Cardiac gating", "One slice a heartbeat, with the heart at rest.")
    positions: int = setting(24, "Positions", "Number of slice positions.", limits=(1, 200))
    samples: int = setting(40, "Samples", "Images at each position.", limits=(1, 2000))
    pixel: float = setting(2.5, "Pixel size", "Size of a pixel.", unit="mm", limits=(0.5, 10))
    gap: float | None = setting(
        None,
        "Slice spacing",
        "Distance between slices. Default: their thickness, or for volumes the pixel size.",
        unit="mm",
        limits=(0.5, 50),
    )
    thickness: float = setting(8.0, "Slice thickness", "Thickness of a slice.", unit="mm", limits=(1, 20))
    slice_time: float = setting(
        0.27,
        "Time per slice",
        "From one slice to the next, without cardiac gating.",
        unit="s",
        limits=(0.02, 5),
    )
    period: float | None = setting(
        None,
        "Breathing period",
        "Length of a usual breath; a small child's is about 2. Default: drawn between 3.4 and 4.8.",
        unit="s",
        limits=(1, 15),
    )
    irregularity: float = setting(
        1.0,
        "Irregularity",
        "At 1 the lengths of breaths vary by 14%; at 0 they keep time exactly.",
        limits=(0, 3),
    )
    amplitude: float = setting(
        18.0, "Amplitude", "Descent of the diaphragm in a usual breath.", unit="mm", limits=(0, 40)
    )
    deep_from: int | None = setting(
        None, "Deep breathing from", "The sweep from which breaths are about twice as deep.", limits=(0, 2000)
    )
    curve: float = setting(
        0.0, "Curve", "How far the path of the dome bows from a straight line.", unit="mm", limits=(0, 6)
    )
    lag: float = setting(
        0.0,
        "Lag",
        "Delay of the front and the upper lung behind the back of the diaphragm.",
        unit="s",
        limits=(0, 1),
    )
    creep: float = setting(
        0.0,
        "Creep",
        "Drift of the organs towards the head by the end of the scan.",
        unit="mm",
        limits=(-20, 20),
    )
    shift: str | None = setting(None, "Shift", "The whole patient moves once, by X,Y,Z in LPS mm.")
    shift_at: float = setting(0.5, "Moment of the shift", "As a share of the scan.", limits=(0, 1))
    coughs: int = setting(0, "Coughs", "Number of coughs, spread over the scan.", limits=(0, 50))
    settling: float = setting(
        0.0,
        "Settling",
        "Share by which each position's first image is brighter than once settled.",
        limits=(0, 2),
    )
    fading: float = setting(
        0.0, "Fading", "Share of the brightness that is lost by the end of the scan.", limits=(-0.9, 0.9)
    )
    prone: bool = setting(False, "Prone", "Face down: the couch holds the front still, and the back rises.")
    lesion: float = setting(12.0, "Lesion", "Diameter of the lung lesion.", unit="mm", limits=(0, 40))
    noise: float = setting(0.02, "Noise", "Noise, as a share of the intensity range.", limits=(0, 1))
    seed: int = setting(0, "Seed", "Chooses the anatomy, the breathing and the noise.", limits=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        needs = (
            (_NEED_SLICES, self.kind == "slices", "--kind slices"),
            (_NEED_TIMES, self.scheme == "continuous", "--scheme continuous"),
            (_NEED_MR, self.modality == "MR", "--modality MR"),
        )
        changed = [spec for spec in settings_of(type(self)) if getattr(self, spec.name) != spec.default]
        for names, met, need in needs:
            for spec in changed:
                if spec.name in names and not met:
                    raise InputError(f"{spec.option} needs {need}")
        if not math.hypot(*self.shift_mm) <= _LARGEST_SHIFT_MM:
            raise InputError(f"--shift: '{self.shift}' is not within {_LARGEST_SHIFT_MM} mm")

    @property
    def shift_mm(self) -> tuple[float, float, float]:
        try:
            x, y, z = map(float, (self.shift or "0,0,0").split(","))
        except ValueError:
            raise InputError(f"--shift: '{self.shift}' is not X,Y,Z") from None
        return x, y, z

    @property
    def frames(self) -> int:
        return self.volumes or (300 if self.kind == "ultrasound" else 12)
