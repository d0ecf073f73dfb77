"""One step of the work in a panel, and the widgets that steps share."""

from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer

from respmotion_slicer.forms import SettingsForm, path_editor
from respmotion_slicer.messages import Summary, plain_label
from respmotion_slicer.runner import Runner
from respmotion_slicer.scene import Node
from respmotion_slicer.state import State
from respmotion_slicer.tasks import Task


class Section:
    def __init__(self, panel: Any, title: str, collapsed: bool = False) -> None:
        self.panel, self.logic = panel, panel.logic
        self.box = ctk.ctkCollapsibleButton()
        self.box.text = title
        self.rows = qt.QFormLayout(self.box)
        panel.layout.addWidget(self.box)
        self.box.collapsed = collapsed
        self._refreshers: list[Callable[[], None]] = []
        self.cleanups: list[Callable[[], None]] = []
        self._runners: list[Runner] = []

    @property
    def state(self) -> State:
        return self.logic.state

    def on_edit(self, widget: Any, signal: str, slot: Callable[[Any], None]) -> None:
        widget.connect(signal, lambda value: slot(value) if self.panel.listening else None)

    def add_label(self) -> Any:
        self.rows.addRow(label := plain_label())
        return label

    def add_summary(self) -> Summary:
        return Summary(self.rows)

    def add_form(self, owner: type, without: Sequence[str] = (), prefix: str = "") -> SettingsForm:
        form = SettingsForm(self, owner, without, prefix)
        self._refreshers.append(form.refresh)
        return form

    def add_folder(self, label: str, name: str, tip: str) -> None:
        """For the path that the parameter node keeps as `name`."""
        editor = path_editor(ctk.ctkPathLineEdit.Dirs)
        editor.toolTip = tip
        self.rows.addRow(label, editor)
        self.on_edit(editor, "currentPathChanged(QString)", lambda text: self.state.__setitem__(name, text))

        def refresh() -> None:
            if editor.currentPath != self.state[name]:
                editor.currentPath = self.state[name]

        self._refreshers.append(refresh)

    def add_runner(
        self, text: str, start: Callable[[], Task | None], done: Callable[[Any], None] | None = None
    ) -> Runner:
        self._runners.append(runner := Runner(self.rows, text, start, done))
        return runner

    def add_selector(
        self,
        label: str,
        role: str,
        kinds: Sequence[str],
        tip: str,
        chosen: Callable[[Node | None], None] | None = None,
    ) -> Any:
        """For the node that the parameter node refers to as `role`."""
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = list(kinds)
        selector.noneEnabled, selector.addEnabled, selector.removeEnabled = True, False, False
        selector.toolTip = tip
        selector.setMRMLScene(slicer.mrmlScene)
        self.rows.addRow(label, selector)
        # Not currentNodeChanged, which also fires when a node is renamed or deleted, or a scene is imported.
        self.on_edit(
            selector, "nodeActivated(vtkMRMLNode*)", chosen or (lambda node: self.state.refer(role, node))
        )

        def refresh() -> None:
            node = self.state.reference(role)
            selector.setCurrentNodeID(node.GetID() if node else "")

        self._refreshers.append(refresh)
        return selector

    def refresh(self) -> None:
        for refresh in self._refreshers:
            refresh()

    def stop(self) -> None:
        for runner in self._runners:
            runner.cancel()

    def cleanup(self) -> None:
        self.stop()
        for clean in self.cleanups:
            clean()
