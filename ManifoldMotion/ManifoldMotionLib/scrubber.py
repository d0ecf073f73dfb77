from typing import Any

import numpy as np
import vtk

from ManifoldMotionLib.embedding import ChartSettings, draw_embedding, point_at
from ManifoldMotionLib.watcher import MARK, require_version
from respmotion.reconstruction.quality import liveliest_voxel
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import read_reconstruction
from respmotion.states import LOW_CONFIDENCE
from respmotion_slicer import views
from respmotion_slicer.folders import kept_files
from respmotion_slicer.geometry import flipped, put_volume
from respmotion_slicer.scene import Node

FORMAT_VERSION = 1
SUMMARY = "RespiratoryMotion.Summary"


def result_in(data: Node) -> Reconstruction:
    return read_reconstruction(kept_files(data).__getitem__, "the scene")


def verdict_on(frame: int, confidence: float, bound_mm: float) -> str:
    """Either may be NaN: the thesis's methods give neither, and release 0.1.0 stored no bounds."""
    if np.isnan(confidence):
        return "This method gives no confidence."
    sentences = [f"Confidence in frame {frame}: {confidence:.2f}."]
    if not np.isnan(bound_mm):
        sentences.append(f"Error bound: {bound_mm:.1f} mm.")
    if confidence < LOW_CONFIDENCE:
        sentences.append("LOW: do not rely on this frame.")
    return " ".join(sentences)


class Scrubber:
    """Rebuilds a result's volumes whenever its browser moves."""

    def __init__(self, browser: Node) -> None:
        require_version(browser, MARK, FORMAT_VERSION)
        self.browser, self.data = browser, browser.GetNodeReference("Data")
        self.result, self.frame = result_in(self.data), -1
        self._observer = browser.AddObserver(vtk.vtkCommand.ModifiedEvent, self._follow)
        self._follow()

    @property
    def summary(self) -> str:
        return self.browser.GetAttribute(SUMMARY)

    @property
    def charts(self) -> list[Node | None]:
        return [self.browser.GetNodeReference(role) for role in ("EmbeddingChart", "SignalChart")]

    @property
    def verdict(self) -> str:
        confidence, bound_mm = (
            np.nan if values is None else values[self.frame]
            for values in (self.result.confidence, self.result.bound_mm)
        )
        return verdict_on(self.frame, confidence, bound_mm)

    def volume(self, stack: int = 0) -> Node | None:
        return self.browser.GetNodeReference(f"Volume{stack}")

    def go_to(self, frame: int) -> None:
        self.browser.SetSelectedItemNumber(frame)

    def draw(self, settings: ChartSettings) -> None:
        if chart := self.charts[0]:
            draw_embedding(chart, self.result, settings)
            point_at(self.charts, self.result, self.frame)

    def show(self, chart: Node | None = None) -> None:
        """`chart` takes the embedding's place."""
        if volume := self.volume():
            grid = self.result.scan.stacks[0].grid
            through = flipped(grid.to_points(liveliest_voxel(self.result)))
            views.show(
                [volume, volume],
                views.orientations_for(grid),
                through.tolist(),
                [chart or self.charts[0], self.charts[1]],
            )

    def release(self) -> None:
        self.browser.RemoveObserver(self._observer)

    def _follow(self, *_: Any) -> None:
        frame = min(max(self.browser.GetSelectedItemNumber(), 0), len(self.result) - 1)
        if frame == self.frame:
            return
        self.frame = frame
        for stack in range(len(self.result.scan.stacks)):
            if node := self.volume(stack):
                put_volume(node, self.result.frame(frame, stack))
        point_at(self.charts, self.result, frame)
