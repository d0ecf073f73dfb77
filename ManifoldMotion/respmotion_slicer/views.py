"""Our layouts: two slice views, above two charts or a chart and a table. Without a main window, nothing happens."""

from collections.abc import Sequence
from typing import Any

import slicer

from respmotion_slicer.scene import Node

SLICES = ("RespiratoryMotionLeft", "RespiratoryMotionRight")
PLOTS = ("RespiratoryMotionPlot1", "RespiratoryMotionPlot2")
TABLE = "RespiratoryMotionTable"
TWO_CHARTS, CHART_AND_TABLE = 7341, 7342  # Slicer leaves the numbers from 100 to extensions
_VIEW_GROUP = 73  # apart from the standard views, so that linking ours leaves those alone


def _view(kind: str, tag: str, label: str, **properties: str) -> str:
    defaults = "".join(
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in {"viewlabel": label, **properties}.items()
    )
    return f'<item><view class="{kind}" singletontag="{tag}">{defaults}</view></item>'


def register_layouts() -> None:
    """Done at start-up too, since a saved scene names its layout only by number."""
    if not (manager := slicer.app.layoutManager()):
        return
    top = [
        _view("vtkMRMLSliceNode", tag, label, orientation="Coronal", viewcolor="#7FB2D9")
        for tag, label in zip(SLICES, "AB")
    ]
    plots = [_view("vtkMRMLPlotViewNode", tag, label) for tag, label in zip(PLOTS, "CD")]
    node = manager.layoutLogic().GetLayoutNode()
    for number, bottom in {
        TWO_CHARTS: plots,
        CHART_AND_TABLE: [plots[0], _view("vtkMRMLTableViewNode", TABLE, "D")],
    }.items():
        rows = "".join(
            f'<item splitSize="{size}"><layout type="horizontal">{"".join(row)}</layout></item>'
            for size, row in ((600, top), (400, bottom))
        )
        if not node.IsLayoutDescription(number):
            node.AddLayoutDescription(number, f'<layout type="vertical" split="true">{rows}</layout>')


def show(
    volumes: Sequence[Node],
    orientations: Sequence[str],
    through: Sequence[float],
    below: Sequence[Node | None],
) -> None:
    """Two volumes cut `through` a point in RAS, above a chart and a second chart or a table."""
    if not (manager := slicer.app.layoutManager()):
        return
    register_layouts()
    table = below[1] if below[1] and below[1].IsA("vtkMRMLTableNode") else None
    manager.setLayout(CHART_AND_TABLE if table else TWO_CHARTS)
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


def plot_views() -> list[Any]:
    manager = slicer.app.layoutManager()
    widgets = map(manager.plotWidget, range(manager.plotViewCount)) if manager else ()
    return [widget.plotView() for widget in widgets if widget]
