"""The stand-in must refuse what the application would, or the panels' tests prove nothing."""

import ast
import json
import os
from pathlib import Path

import pytest
import slicer
import vtk

from application.names import CLASSES, READ_ONLY, UTIL
from application.pythonqt import faults, real
from support.checkout import MODULE_FOLDERS


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("qt.QLabel().text()", TypeError),
        ("qt.QLabel().colour = 1", AttributeError),
        ("qt.QTimer().start(msec=1)", TypeError),
        ("qt.QTimer().start('soon')", ValueError),
        ("qt.QtWidgets", AttributeError),
        ("qt.Qt.TextFormat", AttributeError),
        ("ctk.ctkPathLineEdit().setFilters(1)", AttributeError),
        ("ctk.ctkFileChooser()", AttributeError),
        ("slicer.qMRMLNodeComboBox().setNodeTypes([])", AttributeError),
        ("slicer.qMRMLNodeComboBox().setCurrentNodeID(None)", ValueError),
        ("slicer.app.layoutManager().plotViewCount = 3", AttributeError),
        ("slicer.util.LazyImport", AttributeError),
    ],
)
def test_a_wrong_name_or_call_is_refused(app, code, error):
    with pytest.raises(error):
        exec(f"import ctk, qt, slicer; {code}", {"__name__": "ManifoldMotion"})


def test_what_pythonqt_swallows_is_a_fault(app):
    import qt

    button, node = qt.QPushButton(), vtk.vtkObject()
    assert button.connect("clicked(int)", print) is False
    button.connect("clicked()", lambda: 1 / 0)
    real(button).click()
    node.AddObserver("ModifiedEvent", lambda *_: {}["key"])
    node.Modified()
    assert ["no signal" in faults[0], "ZeroDivisionError" in faults[1], "KeyError" in faults[2]] == [True] * 3
    faults.clear()


def test_values_are_converted_as_pythonqt_does(app):
    import qt

    label, bar, box, seen = qt.QLabel(), qt.QProgressBar(), qt.QCheckBox(), []
    box.connect("toggled(bool)", lambda name="default": seen.append(name))
    label.text, bar.value, box.checked = None, 7.9, 1
    assert (label.text, bar.value, seen) == ("None", 7, [True])
    assert not hasattr(slicer.app, "processEvent")


@pytest.fixture(scope="module")
def api():
    if "SLICER_API" not in os.environ:
        pytest.skip("not measured: SLICER_API does not name a table of the application's API")
    return json.loads(Path(os.environ["SLICER_API"]).read_text())


@pytest.mark.parametrize("name", [name for name in CLASSES if name != "Qt"])
def test_our_table_holds_only_what_the_application_has(api, name):
    known, chain, ours = api["qt"] | api["classes"], [], CLASSES[name]
    while name in known:
        chain.append(known[name])
        name = known[name].get("base")
    assert chain
    absent = {n for entry in chain for n in entry.get("absent", {}).get("5.10", [])}
    assert not absent & {*ours["properties"], *ours["methods"], *ours["signals"]}
    for member, kind in ours["properties"].items():
        owner = next(entry for entry in chain if member in entry.get("properties", {}))
        assert (owner["properties"][member], member in owner.get("readonly", [])) == (
            kind,
            member in READ_ONLY,
        )
    assert set(ours["signals"]) <= {signal for entry in chain for signal in entry.get("signals", [])}
    assert not any(member in entry.get("properties", {}) for entry in chain for member in ours["methods"])
    if "module" in chain[0]:  # Qt's own methods and enums are not listed
        assert set(ours["enums"]) <= {
            n for entry in chain for names in entry.get("enums", {}).values() for n in names
        }
        for member, forms in ours["methods"].items():
            real_forms = [
                f[f.index("(") + 1 : -1].split(",")
                for entry in chain
                for f in entry.get("methods", {}).get(member, [])
            ]
            assert set(forms) <= {
                f"({','.join(kind for kind in form if kind[-1:] != '=')})" for form in real_forms
            }


def test_the_extension_uses_nothing_that_only_the_wheel_has(api):
    util = api["python"]["slicer.util"]
    assert set(util["names"]) - set(util["absent"]["5.10"]) >= UTIL
    trees = [ast.parse(file.read_text()) for folder in MODULE_FOLDERS for file in folder.rglob("*.py")]
    used = {node.attr for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for kind, releases in api["mrml_absent"].items():
        for missing in (releases.get(release, []) for release in ("5.10", "5.12")):
            assert not used & ({kind} if missing is True else set(missing))
