"""A button that starts a task, with its progress and a Cancel."""

from collections.abc import Callable
from typing import Any

import qt

from respmotion_slicer.messages import show_error
from respmotion_slicer.tasks import Task

_POLL_MS = 40


class Runner:
    def __init__(
        self, rows: Any, text: str, start: Callable[[], Task | None], done: Callable[[Any], None] | None
    ) -> None:
        """Adds a row to the form `rows`. Without `text` there is no button.

        `start` gives None if there turns out to be nothing to do.
        """
        self._start, self._done = start, done
        self.failed: Callable[[Exception], None] = show_error
        self.task: Task | None = None
        self._timer = qt.QTimer()
        self.button = qt.QPushButton(text)
        self._bar = qt.QProgressBar()
        self._cancel = qt.QPushButton("Cancel")
        self._row = qt.QHBoxLayout()
        for widget in (self.button, self._bar, self._cancel):
            self._row.addWidget(widget)
        rows.addRow(self._row)  # before any is shown: a widget with no parent would open as a window
        self.button.connect("clicked()", self.start)
        self._cancel.connect("clicked()", self.cancel)
        self._timer.connect("timeout()", self._advance)
        self._show()

    def start(self) -> None:
        self.cancel()
        try:
            self.task = self._start()
        except Exception as error:
            self.failed(error)
        if self.task:
            self._timer.start(_POLL_MS)
            self._show()

    def cancel(self) -> None:
        self._timer.stop()
        task, self.task = self.task, None
        if task:
            task.cancel()
            self._show()

    def _advance(self) -> None:
        if not (task := self.task):
            return
        try:
            task.advance()
            if task.done:
                self.cancel()
                if self._done:
                    self._done(task.result)
        except Exception as error:
            self.cancel()
            self.failed(error)
        self._show()

    def _show(self) -> None:
        self.button.visible = not self.task and bool(self.button.text)
        self._bar.visible = self._cancel.visible = bool(self.task)
        if self.task:
            self._bar.format, self._bar.value = f"{self.task.progress.stage}: %p%", self.task.progress.percent
