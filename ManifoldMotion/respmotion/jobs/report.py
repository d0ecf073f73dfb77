"""What a job says of its work. Nothing here may name a patient, so neither paths nor header text go in."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from respmotion.convergence import watching
from respmotion.errors import InputError
from respmotion.jobs.output import REPORT, files_in
from respmotion.settings.base import Settings
from respmotion.version import VERSION

FORMAT_VERSION = 1
FAILED_CHECK = "Failed check:"
UNRELIABLE = "Do not rely on this result."


class Report:
    def __init__(self, job: str, settings: Settings, folder: Path, pictures: bool, output: Path) -> None:
        self.folder = folder
        self.unfinished = output.resolve().with_name(
            f"{output.resolve().name}.unfinished"
        )  # for a job that resumes
        self.pictures = pictures and find_spec("matplotlib") is not None
        self._started = time.perf_counter()
        self.content: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "version": VERSION,
            "job": job,
            "settings": settings.for_report(),
            "inputs": {},
            "summary": [],
            "checks": [],
            "timings": {},
        }

    def add(self, **figures: Any) -> None:
        self.content.update(figures)

    def say(self, *sentences: str) -> None:
        """For the user, when the job ends."""
        self.content["summary"] += sentences

    def check(self, name: str, passed: bool | None, detail: str, essential: bool = True) -> None:
        """A check is not `essential` if the job leaves out whatever fails it, so that the result still stands."""
        outcome = "not measured" if passed is None else "passed" if passed else "failed"
        self.content["checks"].append(
            {"check": name, "outcome": outcome, "detail": detail, "essential": essential}
        )

    def inherit(self, folder: Path, every_frame: bool = False) -> None:
        """What is made from the result in `folder` is no more reliable than that result.

        A job that uses `every_frame` also depends on the checks of frames that the result itself left out.
        """
        if not (folder / REPORT).is_file():
            self.check("Input's checks", None, f"The input has no {REPORT}.")
            return
        try:
            content = json.loads((folder / REPORT).read_bytes())
            for check in _failures(content) if every_frame else _essential_failures(content):
                self.check(
                    check["check"], False, f"In the input, which needs to be made again: {check['detail']}"
                )
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{folder}: its {REPORT} is damaged, so its checks are unknown") from None

    @contextmanager
    def checking_convergence(self) -> Iterator[None]:
        with watching() as outcomes:
            yield
        if outcomes:
            failures = " ".join(filter(None, outcomes.values()))
            self.check(
                "Convergence", not failures, failures or f"Converged: {', '.join(sorted(outcomes)).lower()}."
            )

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.content["timings"][stage] = round(time.perf_counter() - start, 3)

    def write(self) -> dict[str, Any]:
        self.content["timings"]["total"] = round(time.perf_counter() - self._started, 3)
        self.content["reliable"] = reliable(self.content)
        self.content["files"] = files_in(self.folder)
        (self.folder / REPORT).write_text(json.dumps(self.content, indent=1, allow_nan=False))
        return self.content


def _failures(content: dict[str, Any]) -> list[dict[str, Any]]:
    return [check for check in content["checks"] if check["outcome"] == "failed"]


def _essential_failures(content: dict[str, Any]) -> list[dict[str, Any]]:
    # Reports of release 0.1.0 do not mark their checks.
    return [check for check in _failures(content) if check.get("essential", True)]


def reliable(content: dict[str, Any]) -> bool:
    """Whether every check that the result depends on has held. If not, the command exits with 3."""
    return not _essential_failures(content)


def in_words(content: dict[str, Any]) -> str:
    failures = [f"{FAILED_CHECK} {c['check']}. {c['detail']}" for c in _failures(content)]
    lines = [line for line in content["summary"] if not any(line in failure for failure in failures)]
    lines += failures
    if not reliable(content):
        lines.append(UNRELIABLE)
    return "\n".join(lines)
