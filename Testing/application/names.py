"""Every name of Qt, CTK and the application that the extension uses. The stand-in refuses all others.

A method's entry lists its accepted signatures. All exist in Slicer 5.10 and 5.12; see test_names.py.
"""


def _class(base=None, properties="", signals="", enums="", **methods):
    return {
        "base": base,
        "properties": dict(entry.split(":", 1) for entry in properties.split()),
        "signals": signals.split(),
        "enums": enums.split(),
        "methods": {name: forms.split() for name, forms in methods.items()},
    }


READ_ONLY = {"plotViewCount", "path"}

CLASSES = {
    "Qt": _class(enums="PlainText"),
    "QMessageBox": _class(enums="Critical"),
    "QTimer": _class(signals="timeout()", start="(int)", stop="()", setSingleShot="(bool)"),
    "QWidget": _class(None, "enabled:bool visible:bool toolTip:QString styleSheet:QString", hasFocus="()"),
    "QLabel": _class("QWidget", "text:QString textFormat:Qt::TextFormat wordWrap:bool"),
    "QAbstractButton": _class("QWidget", "text:QString checked:bool", "clicked() toggled(bool)"),
    "QPushButton": _class("QAbstractButton"),
    "QCheckBox": _class("QAbstractButton"),
    "QGroupBox": _class("QWidget", "title:QString"),
    "QLineEdit": _class("QWidget", "text:QString placeholderText:QString", "textChanged(QString)"),
    "QProgressBar": _class("QWidget", "value:int format:QString"),
    "QComboBox": _class(
        "QWidget",
        "editable:bool currentText:QString currentIndex:int",
        "currentTextChanged(QString) activated(int)",
        addItems="(QStringList)",
        clear="()",
    ),
    "QBoxLayout": _class(addWidget="(QWidget*)", addStretch="(int)"),
    "QHBoxLayout": _class("QBoxLayout"),
    "QFormLayout": _class(addRow="(QWidget*) (QLayout*) (QString,QWidget*) (QWidget*,QWidget*)"),
    "ctkCollapsibleButton": _class("QAbstractButton", "collapsed:bool"),
    "ctkCollapsibleGroupBox": _class("QGroupBox", "collapsed:bool"),
    "ctkPathLineEdit": _class(
        "QWidget",
        "filters:Filters currentPath:QString showHistoryButton:bool sizeAdjustPolicy:SizeAdjustPolicy",
        "currentPathChanged(QString)",
        "Dirs Files AdjustToMinimumContentsLength",
    ),
    "ctkDICOMDatabase": _class(fileValue="(QString,QString)", filesForSeries="(QString)"),
    "qMRMLNodeComboBox": _class(
        "QWidget",
        "nodeTypes:QStringList noneEnabled:bool addEnabled:bool removeEnabled:bool",
        "currentNodeChanged(vtkMRMLNode*) nodeActivated(vtkMRMLNode*)",
        setMRMLScene="(vtkMRMLScene*)",
        setCurrentNodeID="(QString)",
        addAttribute="(QString,QString)",
    ),
    "qMRMLWidget": _class("QWidget", setMRMLScene="(vtkMRMLScene*)"),
    "qMRMLSequenceBrowserPlayWidget": _class(
        "qMRMLWidget", "RecordingControlsVisible:bool", setMRMLSequenceBrowserNode="(vtkMRMLNode*)"
    ),
    "qMRMLSequenceBrowserSeekWidget": _class("qMRMLWidget", setMRMLSequenceBrowserNode="(vtkMRMLNode*)"),
    "qMRMLSliceWidget": _class(mrmlSliceNode="()", mrmlSliceCompositeNode="()", fitSliceToBackground="()"),
    "qMRMLPlotWidget": _class(plotView="()"),
    "qMRMLPlotView": _class(signals="dataSelected(vtkStringArray*,vtkCollection*)"),
    "qSlicerLayoutManager": _class(
        None,
        "plotViewCount:int",
        "layoutChanged(int)",
        layoutLogic="()",
        setLayout="(int)",
        sliceWidget="(QString)",
        plotWidget="(int)",
        mrmlSliceLogics="()",
    ),
    "qSlicerApplication": _class(
        None,
        "temporaryPath:QString cachePath:QString",
        "startupCompleted()",
        layoutManager="()",
        processEvents="()",
    ),
    "qSlicerScriptedLoadableModule": _class(
        None,
        "title:QString categories:QStringList dependencies:QStringList contributors:QStringList "
        "helpText:QString acknowledgementText:QString path:QString",
    ),
}

_UTIL = """NodeModify VTKObservationMixin arrayFromTableColumn arrayFromTableColumnModified arrayFromVTKMatrix
arrayFromVolume confirmOkCancelDisplay getModuleLogic getModuleWidget getNodesByClass mainWindow messageBox
pip_install selectModule setSliceViewerLayers updateTableFromArray updateVolumeFromArray vtkMatrixFromArray"""
UTIL = set(_UTIL.split())
