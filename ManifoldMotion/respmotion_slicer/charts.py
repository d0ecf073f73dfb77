"""Slicer's charts and tables."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import slicer
import vtk

from respmotion_slicer.filing import result_nodes
from respmotion_slicer.scene import Node, add_node

type Colour = tuple[float, ...]
BLUE, GREY, RED = (0.16, 0.44, 0.70), (0.35, 0.35, 0.35), (0.90, 0.10, 0.10)
ORANGE = (0.95, 0.55, 0.0)
_PAGE_FRAMES = 150
_RAMP = np.array([(0.27, 0.0, 0.33), (0.2, 0.4, 0.56), (0.2, 0.72, 0.47), (0.9, 0.8, 0.1)])


def ramp(share: float) -> Colour:
    return tuple(float(np.interp(share, np.linspace(0, 1, len(_RAMP)), channel)) for channel in _RAMP.T)


def add_chart(title: str, beside: Node) -> Node:
    chart = add_node("vtkMRMLPlotChartNode", title, beside)
    chart.SetTitle(title)
    return chart


def start_over(chart: Node, x_title: str, y_title: str) -> None:
    everything = series_in(chart)
    chart.RemoveAllPlotSeriesNodeIDs()
    for series in everything:
        for node in filter(None, (series.GetTableNode(), series)):
            slicer.mrmlScene.RemoveNode(node)
    chart.SetXAxisTitle(x_title)
    chart.SetYAxisTitle(y_title)


def series_in(chart: Node) -> list[Node]:
    return list(filter(None, map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))))


def add_series(
    chart: Node,
    name: str,
    x: np.ndarray,
    y: np.ndarray,
    colour: Colour,
    *,
    frames: np.ndarray | None = None,
    line: bool = False,
    size: float = 5,
) -> Node:
    """With `frames`, a click on a point can be traced to its frame."""
    columns = {"x": x, "y": y} | ({} if frames is None else {"frame": frames})
    table = add_node("vtkMRMLTableNode", f"{name} points", chart)
    slicer.util.updateTableFromArray(table, [np.array(c, float) for c in columns.values()], list(columns))
    _double_lone_point(table)
    series = add_node("vtkMRMLPlotSeriesNode", name, chart)
    series.SetName(name)  # the legend shows it
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName("x")
    series.SetYColumnName("y")
    series.SetPlotType(series.PlotTypeScatter)
    series.SetLineStyle(series.LineStyleSolid if line else series.LineStyleNone)
    series.SetMarkerStyle(series.MarkerStyleCircle)
    series.SetMarkerSize(size)
    series.SetColor(*colour)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


def _double_lone_point(table: Node) -> None:
    """VTK logs an error each time that it draws a series of one point, even one with no line."""
    if table.GetNumberOfRows() == 1:
        table.GetTable().InsertNextRow(table.GetTable().GetRow(0))
        table.GetTable().Modified()


def mend_stored_charts() -> None:
    """Release 0.1.0 saved series of one point."""
    for node in result_nodes():
        for chart in (node, *map(node.GetNodeReference, ("Chart", "EmbeddingChart", "SignalChart"))):
            if chart and chart.IsA("vtkMRMLPlotChartNode"):
                for table in filter(None, (series.GetTableNode() for series in series_in(chart))):
                    _double_lone_point(table)


def add_cursor(chart: Node, on: Node | None = None) -> None:
    """`on` a series with a point for every frame, it can `follow_frame`."""
    cursor = add_series(chart, "Current frame", np.zeros(1), np.zeros(1), RED, size=14)
    chart.SetNodeReferenceID("Cursor", cursor.GetID())
    if on:
        chart.SetNodeReferenceID("Followed", on.GetID())
        chart.SetXAxisRangeAuto(False)
        chart.SetXAxisRange(-2, -1)  # off every page, so that the first frame turns to its own


def follow_frame(chart: Node | None, frame: int) -> None:
    """A whole scan is too dense to read or to click on, so the chart turns pages."""
    series = chart and chart.GetNodeReference("Followed")
    if not chart or not (table := series and series.GetTableNode()):
        return
    x, y = (slicer.util.arrayFromTableColumn(table, name) for name in "xy")
    move_cursor(chart, x[frame], y[frame])
    if not chart.GetXAxisRange()[0] <= x[frame] <= chart.GetXAxisRange()[1]:
        first = max(min(frame - _PAGE_FRAMES // 10, len(x) - _PAGE_FRAMES), 0)
        chart.SetXAxisRange(float(x[first]), float(x[first : first + _PAGE_FRAMES][-1]))


def move_cursor(chart: Node | None, x: float, y: float) -> None:
    cursor = chart and chart.GetNodeReference("Cursor")
    if table := cursor and cursor.GetTableNode():
        for name, value in (("x", x), ("y", y)):
            slicer.util.arrayFromTableColumn(table, name)[:] = value
            slicer.util.arrayFromTableColumnModified(table, name)


def take_selected_frame(
    charts: Iterable[Node | None], series_ids: vtk.vtkStringArray, rows: vtk.vtkCollection
) -> int | None:
    """From a plot view's `dataSelected`, if that is about one of these charts.

    It empties their selections. VTK keeps one for each series until that series is clicked again, and reports them all.
    """
    tables = {
        series.GetID(): series.GetTableNode() for chart in charts if chart for series in series_in(chart)
    }
    frame = None
    for n in range(min(series_ids.GetNumberOfValues(), rows.GetNumberOfItems())):
        if not (table := tables.get(series_ids.GetValue(n))):
            continue
        picked, frames = rows.GetItemAsObject(n), table.GetTable().GetColumnByName("frame")
        if frames and picked.GetNumberOfValues() and picked.GetValue(0) < frames.GetNumberOfValues():
            frame = int(frames.GetValue(picked.GetValue(0)))
        picked.Reset()
    return frame


def add_checks(
    checks: Sequence[Mapping[str, str]], beside: Node, wording: Mapping[str, str] | None = None
) -> Node:
    columns = {
        "Check": [(wording or {}).get(check["check"], check["check"]) for check in checks],
        "Outcome": [check["outcome"].capitalize() for check in checks],
        "Detail": [check["detail"] for check in checks],
    }
    return add_text_table("Quality checks", columns, beside)


def add_text_table(name: str, columns: Mapping[str, Sequence[str]], beside: Node) -> Node:
    table = add_node("vtkMRMLTableNode", name, beside)
    for title, texts in columns.items():
        column = vtk.vtkStringArray()
        column.SetName(title)
        for text in texts:
            column.InsertNextValue(text)
        table.AddColumn(column)
    table.SetUseColumnTitleAsColumnHeader(True)
    table.SetLocked(True)
    return table
