"""Works a panel as a user does: by what its widgets say, with the mouse and the keyboard."""

import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QFormLayout,
    QGroupBox,
    QLabel,
    QProgressBar,
)


class User:
    def __init__(self, panel):
        self.panel, self.logic, self.window, self.longest_freeze = panel, panel.logic, panel.parent, 0

    def open_everything(self):
        for box in self.window.findChildren(QGroupBox):
            box.collapsed = False

    def field(self, label):
        (found,) = (w for w in self.window.findChildren(QLabel) if w.text() == label)
        rows = found.parent().findChild(QFormLayout)
        return rows.itemAt(rows.getWidgetPosition(found)[0], QFormLayout.FieldRole).widget()

    def click(self, text, which=0):
        QApplication.sendPostedEvents()  # lays out what was just opened
        button = [b for b in self.window.findChildren(QAbstractButton) if b.text() == text and b.isVisible()][
            which
        ]
        assert button.isEnabled(), text
        QTest.mouseClick(button, Qt.LeftButton)

    def enter(self, label, text):
        field = self.field(label)
        assert field.isEnabled(), label
        getattr(field, "fill", lambda: None)()  # a node may have been renamed
        if isinstance(field, QComboBox) and not field.isEditable():
            field.setCurrentIndex(index := field.findText(text, Qt.MatchStartsWith))
            assert index >= 0, text
            field.activated.emit(index)
        else:
            line = field.lineEdit() if isinstance(field, QComboBox) else field
            line.selectAll()
            line.insert(str(text))

    def reads(self, text):
        return any(text in label.text() for label in self.window.findChildren(QLabel) if label.isVisible())

    def warning(self):
        """The text of the red boxes."""
        labels = self.window.findChildren(QLabel)
        return "\n".join(label.text() for label in labels if label.isVisible() and label.styleSheet())

    def progress(self):
        return [bar.text() for bar in self.window.findChildren(QProgressBar) if bar.isVisible()]

    def wait(self, until=None):
        deadline = time.monotonic() + 180
        while not (until() if until else not self.progress() and not self.reads("Reading...")):
            assert time.monotonic() < deadline
            start = time.monotonic()
            QApplication.processEvents()
            self.longest_freeze = max(self.longest_freeze, time.monotonic() - start)
            time.sleep(0.01)

    def run(self, text):
        self.click(text)
        self.wait()
