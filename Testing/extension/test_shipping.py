"""The extension as it is installed, and run with no main window."""

import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.checkout import MODULE_FOLDERS, ROOT, python_of

SELF_TESTS = """
import os, sys, unittest
import ManifoldMotion, VirtualBreathHold, respmotion
assert all(os.environ["EXPECTED_HOME"] in m.__file__ for m in (ManifoldMotion, VirtualBreathHold, respmotion))
assert not {"scipy", "SimpleITK", "matplotlib"} & set(sys.modules), "start-up must stay light"
if "--smaller" in sys.argv:
    from dataclasses import replace
    logic = ManifoldMotion.ManifoldMotionLogic
    logic.PHANTOM = replace(logic.PHANTOM, positions=5, samples=24, pixel=4)
cases = [ManifoldMotion.ManifoldMotionTest, VirtualBreathHold.VirtualBreathHoldTest]
suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, cases))
outcome = unittest.TextTestRunner().run(suite)
sys.exit(not outcome.wasSuccessful() or outcome.testsRun != 2)
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    subprocess.check_call([sys.executable, ROOT / "Resources/build_archive.py", folder / "a.zip"])
    shutil.unpack_archive(folder / "a.zip", folder)
    return folder


@pytest.fixture
def slicer_command(request, archive, tmp_path):
    """From the archive, jobs run in an environment that holds only what that Slicer bundles."""
    release, env = request.param, os.environ | {"PYTHONPATH": str(ROOT / "Testing")}
    top, python = archive / "RespiratoryMotion", python_of(f".venv-{release}")
    folders = [top / f"lib/Slicer-{release}/qt-scripted-modules"]
    scripts = top / f"share/Slicer-{release}/RespiratoryMotion/Batch"
    (launcher := tmp_path / "PythonSlicer").write_text(f'#!/bin/sh\n"{python}" "$@"\n')
    launcher.chmod(0o755)
    env |= {"PATH": f"{tmp_path}{os.pathsep}{env['PATH']}", "EXPECTED_HOME": str(folders[0].parent)}

    def run(script, *words):
        words = [
            sys.executable,
            "-m",
            "application",
            *folders,
            "--python-script",
            scripts / script,
            "--",
            *words,
        ]
        done = subprocess.run(words, env=env, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    ("slicer_command", "options"),
    [("5.10", ["--smaller"]), pytest.param("5.12", [], marks=pytest.mark.slow)],
    indirect=["slicer_command"],
    ids=["5.10", "5.12"],
)
def test_the_self_tests_pass(slicer_command, options, tmp_path):
    """The phantom scan takes long at its full size, so only one release gets that."""
    (tmp_path / "run.py").write_text(SELF_TESTS)
    code, printed = slicer_command(tmp_path / "run.py", *options)
    assert code == 0, printed


@pytest.mark.parametrize(
    "slicer_command", [pytest.param("5.10", marks=pytest.mark.slow), "5.12"], indirect=True
)
def test_a_batch_goes_on_past_a_failed_case_and_says_so(slicer_command, small_scan_folder, tmp_path):
    (tmp_path / "cases/Adam Empty").mkdir(parents=True)
    shutil.copytree(small_scan_folder, tmp_path / "cases/Müller Anna")
    code, printed = slicer_command("reconstruct.py", "cases", "-o", "out", "--cases", "--bins", "4")
    assert code == 1, printed
    assert "Case 1 of 2 failed: INPUT: holds no DICOM" in printed
    assert "Case 2 of 2 done" in printed
    assert "Anna" not in printed
    assert [file.parent.name for file in tmp_path.glob("out/*/report.json")] == ["Müller Anna"]
    bins = "out/Müller Anna/volumes.seq.nrrd"
    assert slicer_command("breathhold.py", bins, "-o", "held", "--reference", "end-exhale")[0] == 0
    assert json.loads((tmp_path / "held/report.json").read_text())["inputs"]["frames"] == 4
    assert slicer_command("breathhold.py", bins, "-o", "held", "--alpha", "-3")[0] == 2


@pytest.mark.parametrize("folder", MODULE_FOLDERS, ids=lambda folder: folder.name)
def test_every_file_is_listed_for_the_build_and_the_module_can_be_dropped_on_the_window(folder):
    cmake = (folder / "CMakeLists.txt").read_text()
    files = [*folder.rglob("*.py"), *folder.glob("Resources/**/*.*")]
    listed = [line.strip() for line in cmake.splitlines() if line.startswith("    ")]
    assert sorted(listed) == sorted(file.relative_to(folder).as_posix() for file in files)
    assert f"slicer_add_python_unittest(SCRIPT {folder.name}.py)" in cmake
    (module,) = folder.glob("*.py")
    classes = {n.name: n for n in ast.parse(module.read_text("ascii")).body if isinstance(n, ast.ClassDef)}
    assert [base.id for base in classes[folder.name].bases] == ["ScriptedLoadableModule"]


def test_the_archive_has_one_top_folder_and_describes_itself(archive):
    names = zipfile.ZipFile(archive / "a.zip").namelist()
    assert all(name.startswith("RespiratoryMotion/") and not name.endswith("/") for name in names)
    assert len(set(names)) == len(names)
    about = (archive / "RespiratoryMotion/share/Slicer-5.12/RespiratoryMotion.s4ext").read_text().splitlines()
    assert {"depends NA", "category Sequences", "scm git"} <= set(about)
