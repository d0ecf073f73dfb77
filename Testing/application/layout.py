"""The layout manager. Slicer's own layout logic makes the view nodes, and its slice logic the images."""

import slicer
import vtk
from PySide6.QtCore import QObject, Signal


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


class qMRMLPlotView(QObject):
    dataSelected = Signal(object, object)

    def __init__(self, node):
        super().__init__()
        self.node = node

    def click(self, series, row):
        names, rows, picked = vtk.vtkStringArray(), vtk.vtkCollection(), vtk.vtkIdTypeArray()
        if series:
            assert slicer.mrmlScene.GetNodeByID(self.node.GetPlotChartNodeID()).HasPlotSeriesNodeID(
                series.GetID()
            )
            names.InsertNextValue(series.GetID())
            picked.InsertNextValue(row)
            rows.AddItem(picked)
        self.dataSelected.emit(names, rows)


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
