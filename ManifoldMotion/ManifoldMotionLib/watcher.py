"""Keeps every result in the scene scrubbing, whether or not the panel was ever opened."""

from typing import Any

import slicer

from respmotion.errors import InputError
from respmotion_slicer.scene import Node

# The value of each is its format version.
MARK = "RespiratoryMotion.Reconstruction"  # on a result's browser
MOTION_MARK = "RespiratoryMotion.Motion"  # on a transform that follows a browser
_KINDS = (
    ("vtkMRMLSequenceBrowserNode", MARK, ("Data",)),
    ("vtkMRMLGridTransformNode", MOTION_MARK, ("Data", "Browser")),
)


def require_version(node: Node, mark: str, newest: int) -> None:
    if int(node.GetAttribute(mark)) > newest:
        raise InputError("the scene needs a newer version of RespiratoryMotion")


def _follower(node: Node) -> Any:
    from ManifoldMotionLib.mover import Mover
    from ManifoldMotionLib.replay import Replay
    from ManifoldMotionLib.scrubber import Scrubber

    return (Scrubber if node.GetAttribute(MARK) else Replay if node.GetNodeReference("Slice") else Mover)(
        node
    )


class Watcher:
    def __init__(self) -> None:
        self._followers: dict[Node, Any] = {}  # None: it cannot be opened, and the user was told
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started, scene = True, slicer.mrmlScene
            for event in (scene.EndImportEvent, scene.EndBatchProcessEvent, scene.NodeRemovedEvent):
                scene.AddObserver(event, self._update, 1.0)  # before the panel looks
            self._update()

    @property
    def followers(self) -> list[Any]:
        return list(filter(None, self._followers.values()))

    def follower_of(self, node: Node | None) -> Any:
        return self._followers.get(node)

    def attach(self, node: Node) -> Any:
        if not (follower := self._followers.get(node)):
            self._followers[node] = None
            follower = self._followers[node] = _follower(node)
        return follower

    def _update(self, *_: Any) -> None:
        scene = slicer.mrmlScene
        if scene.IsImporting() or scene.IsClosing():
            return
        whole = {
            node
            for kind, mark, roles in _KINDS
            for node in slicer.util.getNodesByClass(kind)
            if node.GetAttribute(mark)
            and all(part and part.GetScene() for part in map(node.GetNodeReference, roles))
        }
        for node in set(self._followers) - whole:
            if follower := self._followers.pop(node):
                follower.release()
        for node in whole - set(self._followers):
            try:
                self.attach(node)
            except InputError as error:
                from respmotion_slicer.messages import show_error

                show_error(error)


watcher = Watcher()
