"""Optional packages, offered when a feature needs them."""

import importlib
import re
from importlib import metadata
from importlib.util import find_spec

import slicer

from respmotion_slicer.worker import scratch_folder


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
