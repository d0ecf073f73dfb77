"""A transform that follows a browser, and the targets that move under it."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from ManifoldMotionLib.watcher import MOTION_MARK, require_version, watcher
from respmotion.io.archives import opening, read_archive
from respmotion.values import motion
from respmotion_slicer import charts
from respmotion_slicer.folders import keep_files, kept_files
from respmotion_slicer.geometry import flipped, put_field
from respmotion_slicer.scene import Node, add_node

FORMAT_VERSION = 1
_DIRECTIONS = {"Right": charts.GREY, "Anterior": (0.1, 0.62, 0.47), "Superior": charts.BLUE}


class Mover:
    def __init__(self, transform: Node) -> None:
        require_version(transform, MOTION_MARK, FORMAT_VERSION)
        self.transform, self.browser = transform, transform.GetNodeReference("Browser")
        with opening("the motion", "the scene"):
            data = kept_files(transform.GetNodeReference("Data"))["motion.npz"]
            self.motion = motion.MotionModel.from_arrays(read_archive(data, motion.FORMAT_VERSION))
        self.frame = -1
        self._observer = self.browser.AddObserver(vtk.vtkCommand.ModifiedEvent, self._follow)
        self._follow()

    @property
    def chart(self) -> Node | None:
        return self.transform.GetNodeReference("Chart")

    @property
    def charts(self) -> list[Node | None]:
        return [self.chart]

    def release(self) -> None:
        self.browser.RemoveObserver(self._observer)

    def _follow(self, *_: Any) -> None:
        frame = min(max(self.browser.GetSelectedItemNumber(), 0), len(self.motion.weights) - 1)
        if frame != self.frame:
            self.frame = frame
            self.go_to(frame)

    def go_to(self, frame: int) -> None:
        put_field(self.transform, self.motion.field(frame), self.motion.forward)
        charts.follow_frame(self.chart, frame)


def read_path(table: Path) -> np.ndarray:
    """The rows of a job's table of positions, with its columns by name. An empty cell is NaN."""
    return np.atleast_1d(np.genfromtxt(table, delimiter=",", names=True))


def add_motion(
    folder: Path,
    names: list[str],
    browser: Node,
    rows: np.ndarray,
    start: np.ndarray,
    parts: dict[str, Node],
) -> Any:
    """Gives its follower. The transform refers to `parts`.

    rows: from `read_path`, one a frame
    start: where the target was placed, in LPS mm
    """
    beside = parts["Target"]
    transform = add_node("vtkMRMLGridTransformNode", "Breathing motion", beside)
    data = add_node("vtkMRMLScalarVolumeNode", f"{transform.GetName()} data, not an image", beside)
    keep_files(data, folder, names)
    chart = _add_trajectory(rows, start, beside)
    with slicer.util.NodeModify(transform):
        for role, node in {"Browser": browser, "Data": data, "Chart": chart, **parts}.items():
            transform.SetNodeReferenceID(role, node.GetID())
        transform.SetAttribute(MOTION_MARK, str(FORMAT_VERSION))
    return watcher.attach(transform)


def _add_trajectory(rows: np.ndarray, start: np.ndarray, beside: Node) -> Node:
    chart = charts.add_chart("Trajectory", beside)
    charts.start_over(chart, "Frame", "Movement (mm)")

    def add_line(name: str, values: np.ndarray, colour: charts.Colour, size: float) -> Node:
        items = np.arange(len(rows))
        return charts.add_series(
            chart, name, rows["frame"], values, colour, frames=items, line=True, size=size
        )

    moved = flipped(np.column_stack([rows[axis] for axis in "xyz"]) - start)
    *_, superior = (add_line(name, mm, colour, 3) for (name, colour), mm in zip(_DIRECTIONS.items(), moved.T))
    if not np.isnan(rows["bound_mm"]).any():
        add_line("Error bound", rows["bound_mm"], charts.ORANGE, 1)
    charts.add_cursor(chart, on=superior)
    return chart
