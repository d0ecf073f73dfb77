"""Jobs that end badly, and results that are not to be relied on."""

import json
import os
import signal
import subprocess

import pytest

from application.user import User
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import simulate_scan


@pytest.fixture(scope="module")
def scanty_scan(subject, tmp_path_factory):
    """Too few samples to cover a breath."""
    settings = SimulateSettings(orientation="coronal", gap=6, positions=3, samples=8, pixel=8, gated=True)
    folder = tmp_path_factory.mktemp("cases") / "scanty"
    write_scan(folder, simulate_scan(settings, subject).scan, 8)
    return folder


def test_a_result_that_failed_a_check_is_loaded_under_a_warning_that_exports_inherit(
    app, sorter, scanty_scan, tmp_path
):
    assert not sorter.warning()
    sorter.logic.reconstruct(scanty_scan).wait()
    assert len(sorter.logic.current.result) == 24
    assert sorter.warning().startswith("Do not rely on this result.\nFailed check: Enough samples")
    sorter.open_everything()
    sorter.run("Export to a sequence")
    assert sorter.warning().count("Enough samples") == 2
    report = sorter.logic.to_files(tmp_path / "out").wait()
    assert not report["reliable"] and "Enough samples" in str(report["checks"])
    sorter.enter("Bins:", 3)
    sorter.run("Fuse the bins in Virtual Breath-Hold")
    fuser = User(app.selected)
    fuser.run("Fuse")
    assert "made from an alignment that failed a check" in fuser.warning()


def test_a_batch_exits_with_3_for_such_a_result(sorter, scanty_scan, tmp_path, capsys):
    from respmotion_slicer.batch import run_batch

    assert run_batch(sorter.logic, "reconstruct", [str(scanty_scan), "-o", str(tmp_path / "out")]) == 3
    assert "Case 1 of 1 failed a check" in capsys.readouterr().out
    assert not json.loads((tmp_path / "out/report.json").read_text())["reliable"]


def test_a_job_that_the_system_kills_hints_at_memory(app, sorter):
    sorter.click("Use a phantom")
    sorter.wait(lambda: any("Simulating" in text for text in sorter.progress()))
    pattern = f"^[^ ]*python[^ ]* -m respmotion .*--while-exists={app.temporaryPath}"
    os.kill(int(subprocess.check_output(["pgrep", "-f", pattern])), signal.SIGKILL)
    sorter.wait()
    assert "out of memory" in app.messages.pop()
