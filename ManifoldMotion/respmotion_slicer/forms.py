"""A form made from a settings class, so that it has the command's names, help and defaults."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ctk
import qt

from respmotion.settings.base import Setting, settings_of


class SettingsForm:
    def __init__(self, section: Any, owner: type, without: Sequence[str], prefix: str) -> None:
        self._prefix = prefix
        self._section, self._writers = section, dict[Setting, Callable[[str], None]]()
        specs = [spec for spec in settings_of(owner) if spec.name not in without]
        for spec in specs:
            if not spec.advanced:
                self._add(spec, section.rows)
        self._advanced = [spec for spec in specs if spec.advanced]
        if self._advanced:
            box, reset = ctk.ctkCollapsibleGroupBox(), qt.QPushButton("Reset to defaults")
            box.title, rows = "Advanced", qt.QFormLayout(box)
            for spec in self._advanced:
                self._add(spec, rows)
            reset.connect("clicked()", self.reset)
            rows.addRow(reset)
            section.rows.addRow(box)
            box.collapsed = True

    def _add(self, spec: Setting, rows: Any) -> None:
        widget, signal, shown = _editor(spec)
        widget.toolTip = spec.help + (
            f" From {spec.limits[0]:g} to {spec.limits[1]:g}." if spec.limits else ""
        )
        rows.addRow(spec.label + (f" ({spec.unit})" if spec.unit else "") + ":", widget)

        def store(value: Any) -> None:
            self._section.state[self._prefix + spec.name] = str(value)

        def write(text: str) -> None:
            fixed = spec.kind is bool or spec.choices
            value = text == "True" if spec.kind is bool else (text or spec.default) if fixed else text
            if spec.suggestions and not text and not widget.hasFocus():
                value = spec.default or ""
            # Writing the same text again would move the cursor of someone who is typing it.
            if getattr(widget, shown) != value:
                setattr(widget, shown, value)

        self._section.on_edit(widget, signal, store)
        self._writers[spec] = write

    def refresh(self) -> None:
        for spec, write in self._writers.items():
            write(self._section.state[self._prefix + spec.name])

    def reset(self) -> None:
        for spec in self._advanced:
            self._section.state[self._prefix + spec.name] = ""


def _editor(spec: Setting) -> tuple[Any, str, str]:
    """The widget, its signal for a change, and the property that it shows."""
    if spec.kind is bool:
        return qt.QCheckBox(), "toggled(bool)", "checked"
    if spec.kind is Path:
        return path_editor(ctk.ctkPathLineEdit.Files), "currentPathChanged(QString)", "currentPath"
    if spec.choices or spec.suggestions:
        combo = qt.QComboBox()
        combo.addItems(list(spec.choices or spec.suggestions))
        combo.editable = not spec.choices
        return combo, "currentTextChanged(QString)", "currentText"
    line = qt.QLineEdit()
    line.placeholderText = "automatic" if spec.default is None else str(spec.default)
    return line, "textChanged(QString)", "text"


def path_editor(filters: int) -> Any:
    editor = ctk.ctkPathLineEdit()
    editor.filters = filters
    editor.showHistoryButton = False
    editor.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
    return editor
