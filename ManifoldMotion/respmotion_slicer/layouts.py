"""Our layouts: two slice views, above two charts or a chart and a table.

A scene names its layout only by number, and a Slicer that does not know the number shows no views at all. So while one
of ours is shown, the layout node is left out of saved scenes, and the number is saved on our left view instead.
"""

from typing import Any

import slicer
import vtk

from respmotion_slicer.scene import Node

SLICES = ("RespiratoryMotionLeft", "RespiratoryMotionRight")
PLOTS = ("RespiratoryMotionPlot1", "RespiratoryMotionPlot2")
TABLE = "RespiratoryMotionTable"
TWO_CHARTS, CHART_AND_TABLE = 7341, 7342  # Slicer leaves the numbers from 100 to extensions
_SHOWN = "RespiratoryMotion.Layout"


def start_layouts() -> None:
    if not slicer.app.layoutManager():
        return
    scene, node = slicer.mrmlScene, _layout_node()
    for number, description in _descriptions().items():
        node.AddLayoutDescription(number, description)
    node.AddObserver(vtk.vtkCommand.ModifiedEvent, _remember)
    scene.AddObserver(scene.EndCloseEvent, _remember)
    scene.AddObserver(scene.StartImportEvent, _forget)
    scene.AddObserver(scene.EndImportEvent, _restore)
    # A scene that was opened before this module was loaded may have asked for one of ours.
    node.SetViewArrangement(node.GetViewArrangement())
    _restore()


def switch_to(number: int) -> None:
    """Afterwards the layout's views exist, and stay where they are put."""
    slicer.app.layoutManager().setLayout(number)
    # A new view's slider has queued its first value, 0, which would otherwise move the view later.
    slicer.app.processEvents()


def _layout_node() -> Node:
    return slicer.app.layoutManager().layoutLogic().GetLayoutNode()


def _left_view() -> Node | None:
    return slicer.mrmlScene.GetSingletonNode(SLICES[0], "vtkMRMLSliceNode")


def _remember(*_: Any) -> None:
    if slicer.mrmlScene.IsImporting():
        return
    node = _layout_node()
    ours = node.GetViewArrangement() in (TWO_CHARTS, CHART_AND_TABLE)
    node.SetSaveWithScene(not ours)
    if left := _left_view():
        left.SetAttribute(_SHOWN, str(node.GetViewArrangement()) if ours else None)
    # Linked views share their cut, but each keeps its own volume. Slicer does not save this with the scene.
    for tag in SLICES:
        if layers := slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLSliceCompositeNode"):
            layers.SetInteractionFlagsModifier(0)


def _forget(*_: Any) -> None:
    """So that a scene with a layout of its own gets that."""
    if left := _left_view():
        left.SetAttribute(_SHOWN, None)


def _restore(*_: Any) -> None:
    left = _left_view()
    if number := left and left.GetAttribute(_SHOWN):
        slicer.app.layoutManager().setLayout(int(number))
    _remember()


def _view(kind: str, tag: str, label: str, **properties: str) -> str:
    defaults = "".join(
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in {"viewlabel": label, **properties}.items()
    )
    return f'<item><view class="{kind}" singletontag="{tag}">{defaults}</view></item>'


def _descriptions() -> dict[int, str]:
    top = [
        _view("vtkMRMLSliceNode", tag, label, orientation="Coronal", viewcolor="#7FB2D9")
        for tag, label in zip(SLICES, "AB")
    ]
    plots = [_view("vtkMRMLPlotViewNode", tag, label) for tag, label in zip(PLOTS, "CD")]

    def above(bottom: list[str]) -> str:
        rows = "".join(
            f'<item splitSize="{size}"><layout type="horizontal">{"".join(row)}</layout></item>'
            for size, row in ((600, top), (400, bottom))
        )
        return f'<layout type="vertical" split="true">{rows}</layout>'

    return {
        TWO_CHARTS: above(plots),
        CHART_AND_TABLE: above([plots[0], _view("vtkMRMLTableViewNode", TABLE, "D")]),
    }
