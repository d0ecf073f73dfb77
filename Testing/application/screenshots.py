"""python -m application.screenshots: the manual's pictures, of both panels at work on their phantoms."""

import tempfile
from pathlib import Path

import numpy as np
import slicer
from matplotlib.figure import Figure
from PIL import Image
from PySide6.QtWidgets import QApplication
from vtk.util.numpy_support import vtk_to_numpy

from application.app import qSlicerApplication
from application.pythonqt import faults
from application.user import User
from support.checkout import MODULE_FOLDERS, ROOT


def draw_slice(axes, widget):
    source = widget.logic.GetImageDataConnection().GetProducer()
    source.Update()
    image = source.GetOutputDataObject(0)
    axes.imshow(
        vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[1::-1], -1)[
            ::-1, :, :3
        ]
    )
    axes.set_title(widget.logic.GetBackgroundLayer().GetVolumeNode().GetName())
    axes.set_axis_off()


def draw_chart(axes, tag):
    chart = slicer.mrmlScene.GetNodeByID(
        slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLPlotViewNode").GetPlotChartNodeID()
    )
    for series in map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes())):
        x, y = (slicer.util.arrayFromTableColumn(series.GetTableNode(), name) for name in "xy")
        style = "o" if series.GetLineStyle() == series.LineStyleNone else "o-"
        axes.plot(
            x,
            y,
            style,
            color=series.GetColor(),
            markersize=series.GetMarkerSize() * 0.7,
            label=series.GetName(),
        )
    axes.set(title=chart.GetTitle(), xlabel=chart.GetXAxisTitle(), ylabel=chart.GetYAxisTitle())
    if not chart.GetXAxisRangeAuto():
        axes.set_xlim(chart.GetXAxisRange())
    if chart.GetLegendVisibility():
        axes.legend(fontsize=7, loc="upper right")


def draw_table(axes):
    table = slicer.mrmlScene.GetSingletonNode("RespiratoryMotionTable", "vtkMRMLTableViewNode").GetTableNode()
    rows = [[table.GetCellText(row, column) for column in range(3)] for row in range(table.GetNumberOfRows())]
    axes.text(0, 1, "\n\n".join("{}  {}\n{}".format(*row) for row in rows), va="top", fontsize=9)
    axes.set_axis_off()


def picture(app, user, name, scratch):
    user.window.resize(480, 1000)
    QApplication.processEvents()
    user.window.grab().save(str(scratch / "panel.png"))
    figure = Figure(figsize=(15, 9), layout="constrained")
    axes = figure.subplot_mosaic("PAB;PCD", height_ratios=(3, 2))
    axes["P"].imshow(np.asarray(Image.open(scratch / "panel.png")))
    axes["P"].set_axis_off()
    for place, side in zip("AB", ("Left", "Right")):
        draw_slice(axes[place], app.manager.sliceWidget(f"RespiratoryMotion{side}"))
    draw_chart(axes["C"], "RespiratoryMotionPlot1")
    draw_table(axes["D"]) if name == "VirtualBreathHold" else draw_chart(axes["D"], "RespiratoryMotionPlot2")
    figure.savefig(ROOT / f"Resources/Screenshots/{name}.png", dpi=100, metadata={"Software": None})


with tempfile.TemporaryDirectory() as home:
    application = qSlicerApplication(Path(home), MODULE_FOLDERS)
    for module, button in (("ManifoldMotion", "Align"), ("VirtualBreathHold", "Fuse")):
        person = User(application.panel(module))
        person.run("Use a phantom")
        person.run(button)
        if module == "ManifoldMotion":
            person.logic.current.go_to(int(abs(person.logic.current.result.signal[:100] - 0.7).argmin()))
        folder = person.field("Folder:")
        folder.blockSignals(True)
        folder.setText("phantom/dicom")  # in place of this computer's path
        picture(application, person, module, Path(home))
    assert not faults + application.messages, faults + application.messages
