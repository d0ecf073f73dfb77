"""The application's Python libraries, as far as the extension uses them."""

import unittest
from pathlib import Path

import pydicom
import slicer

from application.pythonqt import Wrapped


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def resourcePath(self, filename):
        return str(Path(self.parent.path).parent / "Resources" / filename)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.parent, self.layout = parent, Wrapped("QBoxLayout", parent.layout())

    def setup(self):
        pass

    def cleanup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        if not (node := slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")):
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


class DICOMLoadable:
    __slots__ = ("confidence", "files", "name", "selected", "tooltip")


class DICOMPlugin:
    def __init__(self):
        self.loadType, self.tags = "Generic DICOM", {"seriesDescription": "0008,103E"}

    def defaultSeriesNodeName(self, seriesUID):
        return slicer.dicomDatabase.fileValue(slicer.dicomDatabase.filesForSeries(seriesUID)[0], "0008,103E")


class ctkDICOMDatabase:
    def __init__(self):
        self.headers = {}

    def add(self, folder):
        files = sorted(str(file) for file in folder.rglob("*") if file.is_file())
        self.headers |= {file: pydicom.dcmread(file, stop_before_pixels=True) for file in files}
        return files

    def fileValue(self, file, tag):
        element = self.headers[file].get(int(tag.replace(",", ""), 16))
        return (
            ""
            if element is None
            else "\\".join(map(str, element.value if element.VM > 1 else [element.value]))
        )

    def filesForSeries(self, uid):
        return tuple(file for file, header in self.headers.items() if header.SeriesInstanceUID == uid)


class SampleDataLogic:
    sources = {}  # noqa: RUF012

    @staticmethod
    def registerCustomSampleDataSource(
        category="Custom",
        sampleName=None,
        uris=None,
        fileNames=None,
        *,
        customDownloader=None,
        thumbnailFileName=None,
    ):
        assert len(uris) == len(fileNames)  # so neither may be left out
        assert Path(thumbnailFileName).is_file()
        SampleDataLogic.sources[sampleName] = customDownloader
