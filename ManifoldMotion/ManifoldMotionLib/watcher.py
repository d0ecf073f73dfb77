"""Keeps every result in the scene scrubbing, whether or not the panel was ever opened."""

from typing import TYPE_CHECKING, Any

import slicer

from respmotion.errors import InputError
from respmotion_slicer.scene import Node

if TYPE_CHECKING:
    from ManifoldMotionLib.scrubber import Scrubber

MARK = "RespiratoryMotion.Reconstruction"  # on a result's browser; its value is the format version


class Watcher:
    def __init__(self) -> None:
        self._scrubbers: dict[Node, Scrubber | None] = {}  # None: it cannot be opened, and the user was told
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started, scene = True, slicer.mrmlScene
            for event in (scene.EndImportEvent, scene.EndBatchProcessEvent, scene.NodeRemovedEvent):
                scene.AddObserver(event, self._update, 1.0)  # before the panel looks
            self._update()

    def scrubber_of(self, browser: Node | None) -> "Scrubber | None":
        return self._scrubbers.get(browser)

    def attach(self, browser: Node) -> "Scrubber":
        from ManifoldMotionLib.scrubber import Scrubber

        if not (scrubber := self._scrubbers.get(browser)):
            self._scrubbers[browser] = None
            scrubber = self._scrubbers[browser] = Scrubber(browser)
        return scrubber

    def _update(self, *_: Any) -> None:
        scene = slicer.mrmlScene
        if scene.IsImporting() or scene.IsClosing():
            return
        browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
        whole = [
            b
            for b in browsers
            if b.GetAttribute(MARK) and (data := b.GetNodeReference("Data")) and data.GetScene()
        ]
        for browser in set(self._scrubbers) - set(whole):
            if scrubber := self._scrubbers.pop(browser):
                scrubber.release()
        for browser in set(whole) - set(self._scrubbers):
            try:
                self.attach(browser)
            except InputError as error:
                from respmotion_slicer.messages import show_error

                show_error(error)


watcher = Watcher()
