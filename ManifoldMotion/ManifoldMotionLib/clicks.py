"""A click on a result's chart goes to that point's frame, whether or not the panel was ever opened."""

from typing import Any

import slicer
import vtk

from ManifoldMotionLib.watcher import watcher
from respmotion_slicer.charts import take_selected_frame

_SELECTED = "dataSelected(vtkStringArray*,vtkCollection*)"


def follow_clicks() -> None:
    if manager := slicer.app.layoutManager():
        manager.connect("layoutChanged(int)", _listen)
        _listen()


def _listen(*_: Any) -> None:
    """Plot views come into being with the layout that first shows them."""
    manager = slicer.app.layoutManager()
    for widget in filter(None, map(manager.plotWidget, range(manager.plotViewCount))):
        widget.plotView().disconnect(_SELECTED, _jump)
        widget.plotView().connect(_SELECTED, _jump)


def _jump(series: vtk.vtkStringArray, rows: vtk.vtkCollection) -> None:
    for follower in watcher.followers:
        if (frame := take_selected_frame(follower.charts, series, rows)) is not None:
            follower.browser.SetSelectedItemNumber(frame)
