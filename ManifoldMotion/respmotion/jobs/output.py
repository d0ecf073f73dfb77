"""A result appears whole or not at all, and replaces nothing unasked."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from respmotion.errors import InputError
from respmotion.io.ledger import require_outside
from respmotion.jobs.staging import staging_folder

REPORT = "report.json"
# Other tools write a report.json too. Every one of ours has these.
_REPORT_KEYS = {
    "format_version",
    "version",
    "job",
    "settings",
    "inputs",
    "summary",
    "checks",
    "timings",
    "files",
}
_FILE_MANAGER_LITTER = {".ds_store", ".localized", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory"}


def files_in(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(file.relative_to(folder).as_posix() for file in files)


@contextmanager
def whole_or_nothing(output: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A hidden folder to fill, which takes the name `output` if all goes well."""
    target = output.resolve()
    _require_free(output, overwrite, inputs)
    if target == Path.cwd():
        raise InputError(f"{output}: is the current folder; name a new folder for the result")
    with staging_folder(output) as staging:
        result = staging / "result"
        result.mkdir()
        yield result
        _require_free(output, overwrite, inputs)  # another run may have finished first
        target.parent.mkdir(parents=True, exist_ok=True)
        _move_into_place(result, target, overwrite)


def _move_into_place(result: Path, target: Path, overwrite: bool) -> None:
    # An earlier result stays in sight until the new one stands, so that a kill cannot lose both.
    earlier = target.with_name(f"{target.name}.replaced-{secrets.token_hex(4)}")
    try:
        if target.exists() and overwrite:
            target.rename(earlier)
        elif target.exists():
            for litter in filter(_is_litter, list(target.iterdir())):
                litter.unlink()
            target.rmdir()
        result.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
    if earlier.exists():
        earlier.rename(result.with_name("replaced"))  # to be removed with the hidden folder


def _is_litter(path: Path) -> bool:
    """macOS keeps the attributes of NAME in ._NAME on disks that are not its own."""
    return path.is_file() and (path.name.lower() in _FILE_MANAGER_LITTER or path.name.startswith("._"))


def _require_free(output: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    require_outside(output, inputs)
    if not output.exists() or (output.is_dir() and all(map(_is_litter, output.iterdir()))):
        return
    if not overwrite:
        raise InputError(f"{output}: already exists; name another folder, or pass --overwrite")
    if (ours := _written_by_us(output)) is None:
        raise InputError(f"{output}: is not a result of respmotion, so it is not overwritten")
    for name in files_in(output):
        if name not in ours and not _is_litter(output / name):
            raise InputError(
                f"{output}: holds {name}, which respmotion did not write, so it is not overwritten"
            )


def results_among(inputs: Sequence[Path]) -> set[Path]:
    """The result folders that any of these files were written into, such as that of a reconstruction's bins."""
    files = [path.resolve() for path in inputs if path.is_file()]
    return {file.parent for file in files if file.name in (_written_by_us(file.parent) or ())}


def _written_by_us(folder: Path) -> set[str] | None:
    """The files that its report lists; None without a report of ours."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
        return {REPORT, *report["files"]} if report.keys() >= _REPORT_KEYS else None
    except (OSError, ValueError, TypeError, AttributeError):
        return None
