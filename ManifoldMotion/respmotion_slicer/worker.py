"""The `respmotion` command in a child process."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import slicer

import respmotion
from respmotion.errors import InputError
from respmotion_slicer.tasks import Progress, Steps

_GRACE_S = 5
_UNRELIABLE = 3  # the exit code for a whole result that failed a check; its report says which
_KILLED = "exit abnormally"  # what the launcher says of a child that the system ended, before it exits with 1


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(
        prefix="respmotion-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True
    ) as name:
        yield Path(name)


def run_command(words: Sequence[object], scratch: Path) -> Steps[str]:
    """Gives what the command printed. Paths must be absolute."""
    # PythonSlicer is a launcher whose own child would survive a kill, so the child watches a file.
    flag, printed, errors = (scratch / name for name in ("running", "printed.txt", "errors.txt"))
    flag.touch()
    home = str(Path(respmotion.__file__).parents[1])
    search = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
    python = shutil.which("PythonSlicer") or sys.executable
    with printed.open("wb") as out, errors.open("wb") as err:
        child = subprocess.Popen(
            [python, "-m", "respmotion", *map(str, words), "--progress=lines", f"--while-exists={flag}"],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            cwd=scratch,
            env=os.environ | {"PYTHONPATH": search, "PYTHONIOENCODING": "utf-8"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    try:
        while child.poll() is None:
            yield _latest(_lines(printed))
    finally:
        flag.unlink(missing_ok=True)
        try:
            child.wait(_GRACE_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
    said = "\n".join(line for line in _lines(printed) if not line.startswith("progress "))
    # On Windows a crash can exit with 3 too, but then the command has not printed its summary.
    if child.returncode == 0 or (child.returncode == _UNRELIABLE and said):
        return said
    raise _failure(child.returncode, _lines(errors))


def _lines(file: Path) -> list[str]:
    """Only those that are complete."""
    return file.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]


def _latest(lines: list[str]) -> Progress:
    line = next((line for line in reversed(lines) if line.startswith("progress ")), "progress 0 Starting")
    _, percent, stage = line.split(" ", 2)
    return Progress(stage, int(percent), idle=True)


def _failure(code: int, errors: list[str]) -> Exception:
    ours = [line.removeprefix("respmotion: ") for line in errors if line.startswith("respmotion: ")]
    if ours:
        return InputError(ours[-1]) if code == 2 else RuntimeError(ours[-1])
    killed = code < 0 or not errors or _KILLED in errors[-1]
    cause = "the computer may have run out of memory" if killed else errors[-1]
    return RuntimeError(f"the job ended unexpectedly with code {code}: {cause}")
