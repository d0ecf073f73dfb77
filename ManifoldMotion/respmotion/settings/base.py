import dataclasses
import math
import numbers
import os
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from respmotion.errors import InputError


@dataclass(frozen=True)
class Setting:
    """What is known about one field of a settings class."""

    label: str
    help: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()  # where other text is allowed too
    advanced: bool = False
    name: str = ""
    kind: type = str
    default: Any = None

    @property
    def option(self) -> str:
        return "--" + self.name.replace("_", "-")

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        accepted: Any = {int: numbers.Integral, float: numbers.Real, Path: (str, os.PathLike), bool: bool}
        if not isinstance(value, accepted.get(self.kind, (str, numbers.Integral))):
            raise InputError(f"{self.option}: {value!r} is not of type {self.kind.__name__}")
        value = self.kind(value)
        if self.choices and value not in self.choices:
            raise InputError(f"{self.option}: '{value}' is not one of {', '.join(self.choices)}")
        if self.limits and not (math.isfinite(value) and self.limits[0] <= value <= self.limits[1]):
            low, high = self.limits
            raise InputError(f"{self.option}: {value:g} is outside {low:g} to {high:g} {self.unit}".strip())
        return value


def setting(default: Any, label: str, help: str, **details: Any) -> Any:
    return dataclasses.field(default=default, metadata={"setting": Setting(label, help, **details)})


def settings_of(owner: type) -> tuple[Setting, ...]:
    def described(field: dataclasses.Field) -> Setting:
        kind = (typing.get_args(field.type) or (field.type,))[0]
        return dataclasses.replace(
            field.metadata["setting"], name=field.name, kind=kind, default=field.default
        )

    return tuple(described(field) for field in dataclasses.fields(owner))


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for spec, value in self._values():
            object.__setattr__(self, spec.name, spec.checked(value))

    def _values(self) -> list[tuple[Setting, Any]]:
        return [(spec, getattr(self, spec.name)) for spec in settings_of(type(self))]

    def paths(self) -> list[Path]:
        return [value for _, value in self._values() if isinstance(value, Path)]

    def for_report(self) -> dict[str, Any]:
        """Paths are withheld: folders are often named after the patient."""
        return {spec.name: "given" if isinstance(value, Path) else value for spec, value in self._values()}

    def as_options(self) -> list[str]:
        changed = [(spec, value) for spec, value in self._values() if value != spec.default]
        return [spec.option if spec.kind is bool else f"{spec.option}={value}" for spec, value in changed]


def parse_frames(text: str, count: int) -> range:
    """`START:STOP:STEP` as Python reads it, or one frame number."""
    try:
        parts = [int(part) if part.strip() else None for part in text.split(":")]
        frames = range(count)[slice(*parts)] if len(parts) > 1 else range(int(text), int(text) + 1)
    except (ValueError, TypeError):
        raise InputError(f"--frames: '{text}' is not START:STOP:STEP") from None
    if not frames or min(frames) < 0 or max(frames) >= count:
        raise InputError(f"--frames: '{text}' selects none of the scan's frames, 0 to {count - 1}")
    return frames
