import json
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before numpy loads
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for torch, since tests run side by side

import pytest

from respmotion import reconstruct
from respmotion.cli import main
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import slices
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import THICKNESS, make_subject, simulate_scan


@pytest.fixture(scope="session", autouse=True)
def anatomies_drawn_once():
    """An anatomy takes a second to draw, and dozens of tests and jobs ask for the same few."""
    draw, drawn = slices.generated_anatomy, {}

    def remembered(rng, *settings):
        key = (str(rng.bit_generator.state), *settings)
        if key not in drawn:
            drawn[key] = anatomy = draw(rng, *settings)
            for layer in (anatomy.wall, anatomy.organs, anatomy.cavity):
                layer.flags.writeable = False
        return drawn[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "generated_anatomy", remembered)
        yield


@pytest.fixture(scope="session")
def subject():
    return make_subject(SimulateSettings())


@pytest.fixture(scope="session")
def chest_ct():
    return make_subject(SimulateSettings(modality="CT"))


@pytest.fixture(scope="session")
def simulated(subject):
    return simulate_scan(
        SimulateSettings(orientation="coronal", gap=4, positions=6, samples=40, pixel=4, gated=True), subject
    )


@pytest.fixture(scope="session")
def scan_folder(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan") / "Müller Anna"
    write_scan(folder, simulated.scan, THICKNESS)
    return folder


@pytest.fixture(scope="session")
def reconstructed(simulated):
    return reconstruct(simulated.scan)


@pytest.fixture(scope="session")
def small_scan_folder(subject, tmp_path_factory):
    """For tests of what happens around a reconstruction. It also has 240 slices, but takes half the time."""
    settings = SimulateSettings(positions=3, samples=80, pixel=7, gated=True)
    folder = tmp_path_factory.mktemp("scan") / "Müller Anna"
    write_scan(folder, simulate_scan(settings, subject).scan, THICKNESS)
    return folder


@pytest.fixture
def command(capsys):
    """Runs the command, which must exit with that code, and gives what it printed."""

    def run(*words, exits=0):
        code, printed = main([str(word) for word in words]), capsys.readouterr()
        assert code == exits, printed.err or printed.out
        return printed.out

    return run


@pytest.fixture
def failed_checks(tmp_path):
    """Runs a job into a new folder, and gives the names of the checks that failed; the exit code must agree."""

    def run(*words, output=None):
        output = output or tmp_path / f"checked{len(list(tmp_path.glob('checked*')))}"
        code = main([*map(str, words), "-o", str(output), "--no-pictures"])
        checks = json.loads((output / "report.json").read_text())["checks"]
        failed = [check for check in checks if check["outcome"] == "failed"]
        assert code == (3 if any(check["essential"] for check in failed) else 0)
        return {check["check"] for check in failed}

    return run


@pytest.fixture
def refusal(capsys, tmp_path):
    """Runs a job, which must refuse in one line and leave nothing behind, and gives that line."""

    def run(*words, output=None):
        before = set(tmp_path.rglob("*"))
        code = main([*map(str, words), "-o", str(output or tmp_path / "refused")])
        lines = capsys.readouterr().err.splitlines()
        assert (code, len(lines)) == (2, 1), lines
        assert set(tmp_path.rglob("*")) == before
        return lines[0]

    return run
