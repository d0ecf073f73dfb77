"""A module's panel: sections that all show one parameter node."""

from typing import Any

import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        self.sections: list[Any] = []
        self.refreshing = False
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def build(self, logic: Any, *sections: type) -> None:
        self.logic, scene = logic, slicer.mrmlScene
        self.sections = [section(self) for section in sections]
        self.layout.addStretch(1)
        self.addObserver(scene, scene.StartCloseEvent, self.stop_work)
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self._follow_parameter_node)
        self._follow_parameter_node()

    @property
    def listening(self) -> bool:
        """Whether a change in a widget is the user's doing."""
        return bool(self.sections) and not self.refreshing and not slicer.mrmlScene.IsBatchProcessing()

    def _follow_parameter_node(self, *_: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self.removeObservers(self.refresh)
            self.addObserver(self.logic.getParameterNode(), vtk.vtkCommand.ModifiedEvent, self.refresh)
            self.refresh()

    def refresh(self, *_: Any) -> None:
        if not self.listening:
            return
        self.refreshing = True
        try:
            for section in self.sections:
                section.refresh()
        finally:
            self.refreshing = False

    def stop_work(self, *_: Any) -> None:
        for section in self.sections:
            section.stop()

    def cleanup(self) -> None:
        self.removeObservers()
        for section in self.sections:
            section.cleanup()
        self.sections = []
