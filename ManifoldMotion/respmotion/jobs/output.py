"""A result appears whole or not at all, and replaces nothing unasked."""

import json
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from respmotion.errors import InputError

REPORT = "report.json"
_FILE_MANAGER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir())


@contextmanager
def whole_or_nothing(output: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A hidden folder to fill, which takes the name `output` if all goes well."""
    target = output.resolve()
    _require_free(output, overwrite, inputs)
    if target == Path.cwd():
        raise InputError(f"{output}: is the current folder; name a new folder for the result")
    existing = next(parent for parent in target.parents if parent.exists())
    staging = existing / f".{target.name}.partial-{secrets.token_hex(4)}"
    try:
        staging.mkdir()
    except OSError as error:
        raise InputError(f"{output}: cannot be created ({error.strerror})") from None
    try:
        yield staging
        _require_free(output, overwrite, inputs)  # another run may have finished first
        target.parent.mkdir(parents=True, exist_ok=True)
        _move_into_place(staging, target, overwrite)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _move_into_place(staging: Path, target: Path, overwrite: bool) -> None:
    earlier = target.with_name(f"{target.name}.replaced-{secrets.token_hex(4)}")
    try:
        if target.exists() and overwrite:
            target.rename(earlier)
        elif target.exists():
            target.rmdir()
        staging.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)


def _require_free(output: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    if any(path.resolve().is_relative_to(output.resolve()) for path in inputs):
        raise InputError(f"{output}: holds an input; name another folder for the result")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not overwrite:
        raise InputError(f"{output}: already exists; name another folder, or pass --overwrite")
    try:
        ours = {REPORT, *json.loads((output / REPORT).read_text())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{output}: is not a result of respmotion, so it is not overwritten") from None
    for name in files_in(output):
        if name not in ours and Path(name).name not in _FILE_MANAGER_LITTER:
            raise InputError(
                f"{output}: holds {name}, which respmotion did not write, so it is not overwritten"
            )
