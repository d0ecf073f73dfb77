"""Aligning a scan, and looking at the result."""

from typing import Any

import slicer
import vtk

from ManifoldMotionLib.embedding import ChartSettings
from ManifoldMotionLib.scrubber import Scrubber
from ManifoldMotionLib.watcher import MARK
from respmotion.errors import InputError
from respmotion.settings.reconstruct import AlignSettings
from respmotion_slicer.scene import Node
from respmotion_slicer.section import Section


class AlignSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Align")
        self.add_form(AlignSettings)
        self.add_runner("Align", self.logic.reconstruct, Scrubber.show)
        kind = "vtkMRMLSequenceBrowserNode"
        self.add_selector("Result:", "Result", [kind], "Each alignment adds one.", self._choose).addAttribute(
            kind, MARK
        )
        self._summary = self.add_summary()

    def _choose(self, browser: Node | None) -> None:
        self.state.refer("Result", browser)
        if scrubber := self.logic.current:
            scrubber.show()

    def refresh(self) -> None:
        super().refresh()
        self._summary.show(self.logic.current and self.logic.current.summary)


class EmbeddingSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Embedding")
        self.add_form(ChartSettings)
        self.add_label().text = "Click a point in either chart to go to its frame."
        self._drawn: tuple[Any, ...] = ()

    def refresh(self) -> None:
        super().refresh()
        scrubber = self.logic.current
        self.box.enabled = bool(scrubber)
        try:
            wanted = (scrubber, self.state.settings(ChartSettings)) if scrubber else ()
        except InputError:
            return  # the group is still being typed
        if wanted and wanted != self._drawn:
            scrubber.draw(wanted[1])
        self._drawn = wanted

    def cleanup(self) -> None:
        super().cleanup()
        self._drawn = ()


class Player:
    """Slicer's play and seek widgets, and the confidence in the frame that they show."""

    def __init__(self, section: Section) -> None:
        self._panel, self._follower = section.panel, None
        self._widgets = [slicer.qMRMLSequenceBrowserPlayWidget(), slicer.qMRMLSequenceBrowserSeekWidget()]
        self._widgets[0].RecordingControlsVisible = False
        for widget in self._widgets:
            widget.setMRMLScene(slicer.mrmlScene)
            section.rows.addRow(widget)
        self._confidence = section.add_label()
        section.cleanups.append(lambda: self.follow(None))

    def follow(self, follower: Any) -> None:
        self._follower = follower
        for widget in self._widgets:
            widget.setMRMLSequenceBrowserNode(follower.browser if follower else None)
        self._panel.removeObservers(self._judge)
        if follower:
            # After the follower has moved.
            self._panel.addObserver(
                follower.browser, vtk.vtkCommand.ModifiedEvent, self._judge, priority=-1.0
            )
        self._judge()

    def _judge(self, *_: Any) -> None:
        self._confidence.text = self._follower.verdict if self._follower else ""


class ScrubSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Scrub")
        self._player = Player(self)
        self.add_runner("Show across the slices", lambda: self.logic.required().show())

    def refresh(self) -> None:
        self.box.enabled = bool(self.logic.current)
        self._player.follow(self.logic.current)
