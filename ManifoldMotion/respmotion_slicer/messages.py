"""Text for the user. It may quote files and headers, so it is never read as HTML and never logged."""

import re
from typing import Any

import qt
import slicer

from respmotion.errors import InputError
from respmotion.jobs import JOBS
from respmotion.jobs.report import FAILED_CHECK, UNRELIABLE
from respmotion.settings.base import settings_of

_LABELS = {spec.option: f"'{spec.label}'" for job in JOBS.values() for spec in settings_of(job.settings)}


def plain_label() -> Any:
    label = qt.QLabel()
    label.textFormat, label.wordWrap = qt.Qt.PlainText, True
    return label


class Summary:
    """What a job said. If its result is not to be relied on, that comes first, in a red box with the failed checks."""

    def __init__(self, rows: Any) -> None:
        self._warning = plain_label()
        self._warning.styleSheet = "background: #B3261E; color: white; font-weight: bold; padding: 6px"
        self._rest = plain_label()
        rows.addRow(self._warning)
        rows.addRow(self._rest)
        self.show(None)

    def show(self, text: str | None) -> None:
        """`text` is from `in_words`."""
        text = _with_labels(text or "")
        warning = warning_in(text)
        self._warning.text = "\n".join(warning)
        self._warning.visible = bool(warning)
        self._rest.text = "\n".join(line for line in text.splitlines() if line not in warning)


def warning_in(summary: str) -> list[str]:
    """The lines that say why a result is not to be relied on; none if it is."""
    lines = summary.splitlines()
    if UNRELIABLE not in lines:
        return []
    return [UNRELIABLE, *(line for line in lines if line.startswith(FAILED_CHECK))]


def _with_labels(text: str) -> str:
    """With the panel's names for the command's options."""
    return re.sub(r"(?<![\w/\\])--[a-z][a-z-]*", lambda option: _LABELS.get(option[0], option[0]), text)


def explained(error: Exception) -> str:
    text = _with_labels(str(error))
    text = text.replace(", or pass --overwrite", "")
    if not isinstance(error, InputError | RuntimeError | OSError):
        return f"A fault of ours ({type(error).__name__}: {text})"
    return text[:1].upper() + text[1:]


def show_error(error: Exception) -> None:
    if slicer.util.mainWindow():
        slicer.util.messageBox(
            explained(error),
            windowTitle="RespiratoryMotion",
            icon=qt.QMessageBox.Critical,
            textFormat=qt.Qt.PlainText,
        )
