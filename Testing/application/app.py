"""Starts the stand-in, once a process, and loads modules as Slicer does."""

import importlib.util
import os
import sys
import time
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from application import libraries, widgets
from application.layout import qSlicerLayoutManager
from application.names import CLASSES, UTIL
from application.pythonqt import WrappedClass, faults, wrapped

_LOGICS = ("Sequences", "Volumes", "Plots", "Tables", "Segmentations", "Markups")


def _module(name, *sources, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update({source.__name__: source for source in sources} | members)
    return module


def _classes(prefix, *homes):
    return {
        name: WrappedClass(getattr(home, name))
        for home in homes
        for name in CLASSES
        if name.startswith(prefix) and hasattr(home, name)
    }


@vtk.calldata_type(vtk.VTK_OBJECT)
def _forget_item(scene, _, node):
    """The application's Data module does this."""
    tree = scene.GetFirstNodeByClass("vtkMRMLSubjectHierarchyNode")
    if tree and (item := tree.GetItemByDataNode(node)):
        tree.RemoveItem(item, False, False)


class _StrictUtil(ModuleType):
    """The wheel's `slicer.util` is newer than the application's, so the extension gets the listed names only."""

    def __getattribute__(self, name):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if (
            caller.startswith(("ManifoldMotion", "VirtualBreathHold", "respmotion"))
            and name[0] != "_"
            and name not in UTIL
        ):
            raise AttributeError(f"module 'slicer.util' has no attribute '{name}'")
        return super().__getattribute__(name)


class qSlicerScriptedLoadableModule:
    OWN = " ".join(CLASSES["qSlicerScriptedLoadableModule"]["properties"])

    def __init__(self, path):
        self.path = str(path)


class qSlicerApplication(QtCore.QObject):
    OWN = "temporaryPath cachePath"
    startupCompleted = QtCore.Signal()

    def __init__(self, home, module_folders, main_window=True):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qt = QtWidgets.QApplication([])
        super().__init__()
        self.temporaryPath, self.cachePath = (str(home / name) for name in ("temporary", "cache"))
        Path(self.temporaryPath).mkdir(parents=True)
        self.messages, self.installs, self.answer = [], [], False
        self.modules, self.instances, self.panels, self.selected = {}, {}, {}, None
        self._start_mrml()
        self.manager = qSlicerLayoutManager(self.logic) if main_window else None
        self._provide_libraries()
        start = time.perf_counter()
        self.load_modules(module_folders)
        self.startupCompleted.emit()
        self.loading_seconds = time.perf_counter() - start

    def load_modules(self, folders):
        """At start-up, or later as when their folder is dropped on the window."""
        sys.path[:0] = map(str, folders)
        files = sorted(file for folder in folders for file in Path(folder).glob("*.py"))
        for file in files:
            self.instances[file.stem] = getattr(self._execute(file), file.stem)(
                wrapped(qSlicerScriptedLoadableModule(file))
            )
        for file in files:
            getattr(self.instances[file.stem], "setup", lambda: None)()

    def _start_mrml(self):
        slicer.mrmlScene = scene = slicer.vtkMRMLScene()
        self.logic, cache, slicer.modules = (
            slicer.vtkSlicerApplicationLogic(),
            slicer.vtkCacheManager(),
            SimpleNamespace(),
        )
        cache.SetRemoteCacheDirectory(self.cachePath)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(slicer.vtkDataIOManager())
        scene.GetDataIOManager().SetCacheManager(cache)
        self.logic.SetMRMLScene(scene)
        self.logic.SetTemporaryPath(self.temporaryPath)
        self.logic.GetColorLogic().SetMRMLScene(scene)
        self.logic.SetModuleLogic("Colors", self.logic.GetColorLogic())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        for name in _LOGICS:
            logic = (
                getattr(slicer, f"vtkSlicer{name}Logic", None)
                or getattr(slicer, f"vtkSlicer{name}ModuleLogic")
            )()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(scene)
            self.logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _forget_item)
        self.vtk_log = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self.vtk_log)
        # VTK prints what an observer raises, and goes on.
        sys.excepthook = lambda *error: faults.append("".join(traceback.format_exception(*error)))

    def _provide_libraries(self):
        _module("qt", **_classes("Q", QtCore, QtWidgets))
        _module("ctk", **_classes("ctk", widgets))
        scripted = [
            kind for name, kind in vars(libraries).items() if name.startswith("ScriptedLoadableModule")
        ]
        _module("slicer.ScriptedLoadableModule", *scripted)
        _module("DICOMLib", libraries.DICOMLoadable, libraries.DICOMPlugin)
        _module("SampleData", libraries.SampleDataLogic)
        self.database = libraries.ctkDICOMDatabase()
        vars(slicer).update(
            _classes("qMRML", widgets), app=wrapped(self), dicomDatabase=wrapped(self.database)
        )
        vars(slicer.util).update(
            mainWindow=lambda: self.manager,
            messageBox=lambda text, **_: self._dialog(text),
            confirmOkCancelDisplay=self._dialog,
            pip_install=lambda words: self.installs.append((words, Path(words[1]).read_text())),
            selectModule=self.select,
            getModuleWidget=self.panel,
            getModuleLogic=lambda name: self.panel(name).logic,
        )
        slicer.util.__class__ = _StrictUtil

    def _dialog(self, text):
        if not self.manager:
            faults.append(f"A dialog would block a batch run: {text}")
        self.messages.append(text)
        return self.answer

    def _execute(self, file):
        spec = importlib.util.spec_from_file_location(file.stem, file)
        module = self.modules[file.stem] = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def layoutManager(self):
        return self.manager

    def processEvents(self):
        self.qt.processEvents()

    def panel(self, name):
        if name not in self.panels:
            parent = QtWidgets.QWidget()
            QtWidgets.QVBoxLayout(parent)
            self.panels[name] = getattr(self.modules[name], f"{name}Widget")(parent)
            self.panels[name].setup()
            parent.show()
        return self.panels[name]

    def select(self, name):
        self.selected = self.panel(name)

    def unload(self, name):
        """As on quitting, and before a reload."""
        if panel := self.panels.pop(name, None):
            panel.cleanup()
            panel.parent.hide()

    def reload(self, name):
        self.unload(name)
        self._execute(Path(self.modules[name].__file__))
        return self.panel(name)
