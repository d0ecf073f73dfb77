import os
import re
import sys
from pathlib import Path

import pytest
import slicer

from application.app import qSlicerApplication
from application.pythonqt import faults
from application.user import User
from support.checkout import MODULE_FOLDERS, python_of
from support.scenes import open_released_scene

# Like the real PythonSlicer, this launcher has a child of its own, and exits with 1 if that is killed.
_LAUNCHER = """#!/bin/sh
"{python}" "$@"
code=$?
[ $code -le 130 ] && exit $code
echo "error: [python-real] exit abnormally - Report the problem." >&2
exit 1
"""

# Slicer logs the first on opening any scene with an oblique view, and the second when a new node happens to get
# the memory address of one from an earlier scene. It puts both right by itself.
HARMLESS = r"ERROR: .*\n.*(invalid orientation preset name: Reformat|DataNodeCache inconsistency found)\s*"


def _path_with_launcher(folder, python):
    (launcher := folder / "PythonSlicer").write_text(_LAUNCHER.format(python=python))
    launcher.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    home = tmp_path_factory.mktemp("slicer")
    os.environ["PATH"] = _path_with_launcher(home, sys.executable)
    return qSlicerApplication(home, MODULE_FOLDERS)


@pytest.fixture
def app(started):
    """After the test, nothing may have been swallowed, and no message or scratch file left unseen."""
    logged = len(started.vtk_log.GetOutput())
    yield started
    started.manager.paint()
    slicer.mrmlScene.Clear()
    for name in list(started.panels):
        started.unload(name)
    found = [*faults, *started.messages, *Path(started.temporaryPath).glob("respmotion-*")]
    faults.clear()
    started.messages.clear()
    assert not found
    assert not re.sub(HARMLESS, "", started.vtk_log.GetOutput()[logged:])


@pytest.fixture
def with_torch(app, monkeypatch, tmp_path_factory):
    """As if Slicer had torch and MONAI: the panel finds them, and its jobs run in .venv, where they are."""
    from respmotion.learning import PACKAGES
    from respmotion_slicer import installs

    monkeypatch.setenv("PATH", _path_with_launcher(tmp_path_factory.mktemp("launcher"), python_of(".venv")))
    monkeypatch.setattr(installs, "find_spec", lambda name: name in PACKAGES)


@pytest.fixture
def released(app):
    """A small scene with a result of each kind, for tests that need not run a job."""
    open_released_scene()


@pytest.fixture
def sorter(app):
    return User(app.panel("ManifoldMotion"))


@pytest.fixture
def fuser(app):
    return User(app.panel("VirtualBreathHold"))
