"""CTK's and Slicer's widgets, from plain Qt ones. `OWN` lists the properties that are kept in Python."""

import slicer
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QGroupBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QSlider,
    QToolButton,
    QWidget,
)


class _Collapsible(QGroupBox):
    OWN = "collapsed text"
    text = property(QGroupBox.title, QGroupBox.setTitle)

    def __init__(self):
        super().__init__(checkable=True)
        self.toggled.connect(lambda shown: self.setMaximumHeight(10**6 if shown else 22))

    collapsed = property(lambda self: not self.isChecked(), lambda self, value: self.setChecked(not value))


class ctkCollapsibleButton(_Collapsible):
    pass


class ctkCollapsibleGroupBox(_Collapsible):
    pass


class ctkPathLineEdit(QLineEdit):
    OWN = "filters currentPath showHistoryButton sizeAdjustPolicy"
    Dirs, Files, AdjustToMinimumContentsLength = 1, 2, 2
    currentPath = property(QLineEdit.text, QLineEdit.setText)
    currentPathChanged = property(lambda self: self.textChanged)


class qMRMLNodeComboBox(QComboBox):
    OWN = "nodeTypes noneEnabled addEnabled removeEnabled"
    currentNodeChanged = Signal(object)  # also when the list changes under the user
    nodeActivated = Signal(object)

    def __init__(self):
        super().__init__()
        self.nodeTypes, self.noneEnabled, self.scene, self.attributes, self.nodes = (
            [],
            False,
            None,
            [],
            [None],
        )
        self.currentIndexChanged.connect(lambda index: self.currentNodeChanged.emit(self.nodes[index]))
        self.activated.connect(lambda index: self.nodeActivated.emit(self.nodes[index]))

    def setMRMLScene(self, scene):
        self.scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, self.fill, 10)
        self.fill()

    def addAttribute(self, _, name):
        self.attributes.append(name)
        self.fill()

    def fill(self, *_):
        if self.scene.IsBatchProcessing():
            return
        row = self.currentIndex()
        earlier, name = self.nodes[row], self.currentText()
        of_kind = [node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind)]
        shown = [
            n for n in of_kind if not n.GetHideFromEditors() and all(map(n.GetAttribute, self.attributes))
        ]
        self.nodes = [None] * (self.noneEnabled or not shown) + shown
        self.blockSignals(True)
        self.clear()
        self.addItems([node.GetName() if node else "None" for node in self.nodes])
        # The next node takes the place of one that was deleted.
        self.setCurrentIndex(
            self.nodes.index(earlier) if earlier in self.nodes else min(row, self.count() - 1)
        )
        self.blockSignals(False)
        now = self.nodes[self.currentIndex()]
        if now is not earlier or (now and (self.currentIndex(), self.currentText()) != (row, name)):
            self.currentNodeChanged.emit(now)

    def setCurrentNodeID(self, wanted):
        if self.scene:
            self.fill()  # the real one follows its nodes' attributes as they change
            self.setCurrentIndex(
                next((n for n, node in enumerate(self.nodes) if node and node.GetID() == wanted), 0)
            )


class _Player(QWidget):
    def __init__(self):
        super().__init__()
        self.browser, self._observer, self.row = None, None, QHBoxLayout(self)
        self.row.setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        pass

    def setMRMLSequenceBrowserNode(self, browser):
        if self.browser:
            self.browser.RemoveObserver(self._observer)
        self.browser, self._observer = browser, browser and browser.AddObserver("ModifiedEvent", self.follow)
        self.follow()

    def follow(self, *_):
        pass


class qMRMLSequenceBrowserPlayWidget(_Player):
    OWN = "RecordingControlsVisible"

    def __init__(self):
        super().__init__()
        for text, step in (("Previous", -1), ("Next", 1)):
            self.row.addWidget(button := QToolButton(text=text))
            button.clicked.connect(lambda _=False, step=step: self.browser.SelectNextItem(step))
        self.row.addStretch()


class qMRMLSequenceBrowserSeekWidget(_Player):
    def __init__(self):
        super().__init__()
        self.slider, self.label = QSlider(Qt.Horizontal), QLabel()
        self.row.addWidget(self.slider)
        self.row.addWidget(self.label)
        self.slider.valueChanged.connect(
            lambda item: self.browser and self.browser.SetSelectedItemNumber(item)
        )

    def follow(self, *_):
        if sequence := self.browser and self.browser.GetMasterSequenceNode():
            item = self.browser.GetSelectedItemNumber()
            self.slider.blockSignals(True)
            self.slider.setMaximum(self.browser.GetNumberOfItems() - 1)
            self.slider.setValue(item)
            self.slider.blockSignals(False)
            self.label.setText(f"{sequence.GetNthIndexValue(max(item, 0))} {sequence.GetIndexUnit()}")
