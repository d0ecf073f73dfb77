"""A job that cannot fit is refused before the work, and not killed in the middle of it."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from respmotion.errors import InputError


def memory_limit() -> float:
    """In bytes: the least of the computer's memory, a container's share, and what is left of this process's cap."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 or float("inf")
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with contextlib.suppress(OSError):
        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(cap - page * int(Path("/proc/self/statm").read_text().split()[0]))
    return min(limits)


def require_memory(size: float, what: object) -> None:
    if size > (limit := memory_limit()):
        raise InputError(
            f"{what}: needs about {size / 1e9:.1f} GB of memory, and there is {limit / 1e9:.1f} GB; crop or split it"
        )
