"""Optional packages, offered when a feature needs them."""

import importlib
import platform
import re
import sys
from importlib import metadata
from importlib.util import find_spec

import slicer

from respmotion.errors import InputError
from respmotion.learning import PACKAGES
from respmotion_slicer.worker import scratch_folder


def offer_torch(purpose: str) -> bool:
    """From Slicer's PyTorch extension, which picks the build that suits the computer."""
    if not find_spec("torch"):
        # Trying would install the last torch for Intel Macs, which is too old, and take numpy back to version 1.
        if sys.platform == "darwin" and platform.machine() == "x86_64":
            raise InputError(
                f"{purpose} needs torch 2.8, which does not exist for Slicer on macOS; use the respmotion command"
            )
        if not find_spec("PyTorchUtils"):
            raise InputError(
                f"{purpose} needs the PyTorch extension; install it in the Extensions Manager, and restart"
            )
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch(
            askConfirmation=True, torchVersionRequirement=">=2.8"
        )
        importlib.invalidate_caches()
    # Only after torch, or pip would fetch its default build for MONAI.
    return bool(find_spec("torch")) and all(offer(package, purpose) for package in PACKAGES[1:])


def offer(package: str, purpose: str) -> bool:
    """Whether it is there afterwards. It asks, so only panels may call it."""
    if find_spec(package):
        return True
    if not slicer.util.confirmOkCancelDisplay(
        f"{purpose} needs the Python package {package}. Install it now?"
    ):
        return False
    # Pinning all that is installed keeps pip from replacing any of Slicer's own packages.
    pins = {f"{found.name}=={found.version}" for found in metadata.distributions()}
    with scratch_folder() as scratch:
        (scratch / "constraints.txt").write_text(
            "\n".join(sorted(pin for pin in pins if re.fullmatch(r"[\w.-]+==\d[\w.+!]*", pin)))
        )
        slicer.util.pip_install(["-c", str(scratch / "constraints.txt"), package])
    importlib.invalidate_caches()
    return find_spec(package) is not None
