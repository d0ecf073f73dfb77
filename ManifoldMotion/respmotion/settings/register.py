from dataclasses import dataclass
from pathlib import Path

from respmotion.errors import InputError
from respmotion.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class EngineSettings(Settings):
    resolution: float = setting(
        2.0,
        "Finest level",
        "Spacing of the finest level of detail.",
        unit="mm",
        limits=(0.1, 16),
        advanced=True,
    )
    smoothness: float = setting(
        1.0,
        "Smoothness",
        "Above 1 the field is stiffer; below 1 it follows the images more.",
        limits=(0.05, 50),
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class RegisterSettings(EngineSettings):
    fixed_mask: Path | None = setting(
        None, "Fixed mask", "Organs outlined in the fixed image, to guide the field."
    )
    moving_mask: Path | None = setting(None, "Moving mask", "The same organs outlined in the moving image.")
    start: Path | None = setting(None, "Starting field", "A displacement field to start from.", advanced=True)
    inverse: bool = setting(
        False, "Inverse", "Also write the inverse field, on the moving grid, and the Jacobian."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.fixed_mask is None) != (self.moving_mask is None):
            raise InputError("--fixed-mask and --moving-mask go together")
