"""The hidden folder in which a job builds its result, and the clearing of those that killed jobs left.

A job locks a file in its folder. The operating system frees that lock however the job ends.
"""

import contextlib
import platform
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from respmotion.errors import InputError

_LOCK = "respmotion.lock"
_ENDING = ".partial-" + "[0-9a-f]" * 8
_ABANDONED_AFTER_S = 86400


@contextlib.contextmanager
def staging_folder(output: Path) -> Iterator[Path]:
    """On the disk of `output`, and removed afterwards."""
    target = output.resolve()
    parent = next(parent for parent in target.parents if parent.exists())
    staging = parent / f".{target.name}.partial-{secrets.token_hex(4)}"
    try:
        staging.mkdir()
    except OSError as error:
        raise InputError(f"{output}: cannot be created ({error.strerror})") from None
    try:
        with (staging / _LOCK).open("xb", buffering=0) as lock:
            # The computer's name is written last, to say that the lock is held.
            if _take(lock):
                lock.write(_computer())
            for other in parent.glob(f".*{_ENDING}"):
                with contextlib.suppress(OSError):  # another user's, or just cleared by another job
                    if other != staging and _abandoned(other, target.name):
                        shutil.rmtree(other)
            yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _abandoned(folder: Path, output_name: str) -> bool:
    if (folder / _LOCK).is_file():
        if (folder / _LOCK).stat().st_size:
            with (folder / _LOCK).open("r+b") as lock:
                if not _take(lock):
                    return False
                if lock.read() == _computer():
                    return True
    elif not folder.name.startswith(f".{output_name}.partial-"):
        return False  # it may be another program's
    # No lock can tell: the job ran on another computer, on a disk without locks, or in release 0.1.0.
    changed = max(path.lstat().st_mtime for path in (folder, *folder.rglob("*")))
    return time.time() - changed > _ABANDONED_AFTER_S


def _computer() -> bytes:
    return f"{platform.node()}\n".encode()


def _take(lock: BinaryIO) -> bool:
    """Locks the file until it is closed, unless another job holds it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
