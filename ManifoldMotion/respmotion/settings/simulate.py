from dataclasses import dataclass
from pathlib import Path

from respmotion.settings.base import Settings, setting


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
        "Distance between slices. Default: 8, or for volumes the pixel size.",
        unit="mm",
        limits=(0.5, 50),
    )
    amplitude: float = setting(
        18.0, "Amplitude", "Descent of the diaphragm in a usual breath.", unit="mm", limits=(0, 40)
    )
    deep_from: int | None = setting(
        None, "Deep breathing from", "The sweep from which breaths are about twice as deep.", limits=(0, 2000)
    )
    lesion: float = setting(12.0, "Lesion", "Diameter of the lung lesion.", unit="mm", limits=(0, 40))
    noise: float = setting(0.02, "Noise", "Noise, as a share of the intensity range.", limits=(0, 1))
    seed: int = setting(0, "Seed", "Chooses the anatomy, the breathing and the noise.", limits=(0, 2**31 - 1))

    @property
    def frames(self) -> int:
        return self.volumes or (300 if self.kind == "ultrasound" else 12)
