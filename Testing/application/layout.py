"""The layout manager. Slicer's own layout logic makes the view nodes, and its slice logic the images."""

import slicer
import vtk
from PySide6.QtCore import QObject, QTimer, Signal

from application.pythonqt import faults


class qMRMLSliceWidget:
    SIZE = (440, 400)

    def __init__(self, node, application_logic):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSliceNode(node)
        self.logic.ResizeSliceNode(*self.SIZE)
        self.mrmlSliceNode, self.mrmlSliceCompositeNode = (
            self.logic.GetSliceNode,
            self.logic.GetSliceCompositeNode,
        )
        self.fitSliceToBackground = self.logic.FitSliceToBackground
        QTimer.singleShot(0, lambda: self.logic.SetSliceOffset(0))  # the new slider's queued signal
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeRemovedEvent, self._choose_background_again)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _choose_background_again(self, scene, _, removed):
        """The view's selector takes a change in its list of volumes for a choice, which linked views follow."""
        layers = self.logic.GetSliceCompositeNode()
        if removed.IsA("vtkMRMLVolumeNode") and layers and not scene.IsBatchProcessing():
            self.logic.StartSliceCompositeNodeInteraction(layers.BackgroundVolumeFlag)
            self.logic.EndSliceCompositeNodeInteraction()


class qMRMLPlotView(QObject):
    dataSelected = Signal(object, object)

    def __init__(self, node):
        super().__init__()
        self.node = node
        self._selections = {}  # by series. A click replaces only that of its own

    def _series(self):
        chart = slicer.mrmlScene.GetNodeByID(self.node.GetPlotChartNodeID() or "")
        return (
            [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]
            if chart
            else []
        )

    def click(self, series, row):
        """Without `series`, on the background."""
        if series:
            assert series in self._series()
            self._report_selections()  # VTK does so both before and after it selects
            self._selections[series] = vtk.vtkIdTypeArray()
            self._selections[series].InsertNextValue(row)
        self._report_selections()

    def _report_selections(self):
        names, rows = vtk.vtkStringArray(), vtk.vtkCollection()
        for series in self._series():
            if series in self._selections and self._selections[series].GetNumberOfValues():
                names.InsertNextValue(series.GetID())
                rows.AddItem(self._selections[series])
        self.dataSelected.emit(names, rows)

    def paint(self):
        for series in filter(None, self._series()):
            if series.GetTableNode() and series.GetTableNode().GetNumberOfRows() == 1:
                faults.append(f"Attempted to paint a line with <2 points: {series.GetName()}")


class qMRMLPlotWidget:
    def __init__(self, node):
        self.view = qMRMLPlotView(node)

    def plotView(self):
        return self.view


class qSlicerLayoutManager(QObject):
    OWN = "plotViewCount"
    layoutChanged = Signal(int)
    plotViewCount = property(lambda self: len(self.plots))

    def __init__(self, application_logic):
        super().__init__()
        self.application_logic, self.logic, self.slices, self.plots = (
            application_logic,
            slicer.vtkMRMLLayoutLogic(),
            {},
            {},
        )
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self._make_views()
        self.logic.GetLayoutNode().AddObserver("ModifiedEvent", self._make_views, -1)

    def _make_views(self, *_):
        for node in self.logic.GetViewNodes():
            tag = node.GetSingletonTag()
            if node.IsA("vtkMRMLSliceNode") and tag not in self.slices:
                self.slices[tag] = qMRMLSliceWidget(node, self.application_logic)
            if node.IsA("vtkMRMLPlotViewNode") and tag not in self.plots:
                self.plots[tag] = qMRMLPlotWidget(node)
        self.layoutChanged.emit(self.logic.GetLayoutNode().GetViewArrangement())

    def paint(self):
        for widget in self.plots.values():
            widget.view.paint()

    def layoutLogic(self):
        return self.logic

    def setLayout(self, number):
        self.logic.GetLayoutNode().SetViewArrangement(number)

    def sliceWidget(self, name):
        return self.slices.get(name)

    def plotWidget(self, number):
        return list(self.plots.values())[number]

    def mrmlSliceLogics(self):
        logics = vtk.vtkCollection()
        for widget in self.slices.values():
            logics.AddItem(widget.logic)
        return logics
