"""Showing results in our layouts. Without a main window, nothing happens."""

from collections.abc import Sequence
from typing import Any

import slicer

from respmotion_slicer.layouts import CHART_AND_TABLE, PLOTS, SLICES, TABLE, TWO_CHARTS, switch_to
from respmotion_slicer.scene import Node

_VIEW_GROUP = 73  # apart from the standard views, so that linking ours leaves those alone


def show(
    volumes: Sequence[Node],
    orientations: Sequence[str],
    through: Sequence[float],
    below: Sequence[Node | None],
) -> None:
    """Two volumes cut `through` a point in RAS, above a chart and a second chart or a table."""
    if not (manager := slicer.app.layoutManager()):
        return
    table = below[1] if below[1] and below[1].IsA("vtkMRMLTableNode") else None
    switch_to(CHART_AND_TABLE if table else TWO_CHARTS)
    slicer.util.setSliceViewerLayers(background=volumes[1], fit=True)
    for name, volume, orientation in zip(SLICES, volumes, orientations):
        widget = manager.sliceWidget(name)
        cut, layers = widget.mrmlSliceNode(), widget.mrmlSliceCompositeNode()
        layers.SetLinkedControl(False)
        layers.SetBackgroundVolumeID(volume.GetID())
        cut.SetViewGroup(_VIEW_GROUP)
        cut.SetOrientation(orientation)
        if not volume.GetParentTransformNode():  # it refuses a warping one
            cut.RotateToVolumePlane(volume)
        widget.fitSliceToBackground()
        cut.JumpSliceByOffsetting(*through)
    for name in SLICES:
        layers = manager.sliceWidget(name).mrmlSliceCompositeNode()
        layers.SetLinkedControl(orientations[0] == orientations[1])
        layers.SetHotLinkedControl(True)
    for tag, chart in zip(PLOTS, below[:1] if table else below):
        slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLPlotViewNode").SetPlotChartNodeID(
            chart.GetID() if chart else None
        )
    if table:
        slicer.mrmlScene.GetSingletonNode(TABLE, "vtkMRMLTableViewNode").SetTableNodeID(table.GetID())


def turn_to(volume: Node, orientation: str, through: Sequence[float]) -> None:
    """The left view, if it shows this single slice."""
    manager = slicer.app.layoutManager()
    widget = manager and manager.sliceWidget(SLICES[0])
    if widget and widget.mrmlSliceCompositeNode().GetBackgroundVolumeID() == volume.GetID():
        cut = widget.mrmlSliceNode()
        cut.SetOrientation(orientation)
        cut.RotateToVolumePlane(volume)
        cut.JumpSliceByCentering(*through)


def orientations_for(grid: Any) -> list[str]:
    """Upright first, and across the slices first of all. A single slice has only its own."""
    own = ("Sagittal", "Coronal", "Axial")[
        int(abs(grid.directions[grid.shape.index(1) if 1 in grid.shape else 0]).argmax())
    ]
    return [own, own] if 1 in grid.shape else ["Sagittal" if own == "Coronal" else "Coronal", own]
