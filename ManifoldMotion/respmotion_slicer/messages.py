"""Text for the user. It may quote files and headers, so it is never read as HTML and never logged."""

import re
from typing import Any

import qt
import slicer

from respmotion.errors import InputError
from respmotion.jobs import JOBS
from respmotion.settings.base import settings_of


def plain_label() -> Any:
    label = qt.QLabel()
    label.textFormat, label.wordWrap = qt.Qt.PlainText, True
    return label


def explained(error: Exception) -> str:
    """With the panel's names for the command's options."""
    labels = {spec.option: f"'{spec.label}'" for job in JOBS.values() for spec in settings_of(job.settings)}
    text = re.sub(r"(?<![\w/\\])--[a-z][a-z-]*", lambda option: labels.get(option[0], option[0]), str(error))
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
