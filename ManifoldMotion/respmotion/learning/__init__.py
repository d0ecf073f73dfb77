"""The networks of Virtual Breath-Hold (docs/learning.md). Only this package needs torch and MONAI."""

from importlib.util import find_spec

from respmotion.errors import InputError

PACKAGES = ("torch", "monai", "einops", "nibabel")


def installed() -> bool:
    return all(map(find_spec, PACKAGES))


def require_packages(purpose: str) -> None:
    if not installed():
        raise InputError(f"{purpose} needs torch and MONAI: pip install 'respmotion[learn]'")
