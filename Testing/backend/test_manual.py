"""The manual's commands and Python run as they are written, on phantoms that bear the names it uses."""

import re
import shlex
import shutil

import numpy as np
import pytest

import respmotion
from respmotion.io.images import write_volume
from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_series
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.simulation.series import simulate_series
from respmotion.values import Grid, Volume
from support.checkout import ROOT
from support.scans import ball

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALLER = {
    "train": ["--steps=40", "--side=32"],
    "evaluate": ["--quick", "--only=sagittal"],
    "simulate": ["--pixel=8", "--positions=4"],
}


def write_inputs(subject, folder):
    respmotion.run("simulate", output="scan", orientation="mixed", positions=9, gap=12, samples=20, pixel=5)
    respmotion.run("simulate", output="us", kind="ultrasound", volumes=110, pixel=3)
    for old, new in {
        "scan/dicom": "DICOM_FOLDER",
        "scan/exhale": "BREATH_HOLD",
        "scan/lesion.csv": "targets.csv",
    }.items():
        shutil.move(old, new)
    grid = Grid.axial((22,) * 3, 5, subject.anatomy.dome - [40, 55, 65])
    free, gated = (
        simulate_series(SimulateSettings(kind=kind, volumes=6), subject, grid)
        for kind in ("volumes", "phases")
    )
    write_series(folder / "SERIES", free.series, "MR")
    write_series(folder / "GATED_MR", gated.series, "MR")
    write_table(folder / "belt.csv", {"time": free.belt.times, "signal": free.belt.values})
    write_sequence(
        folder / "gates.seq.nrrd", pet_gates(with_tracer(subject, 13), grid, gated.states, np.ones(6), 0)
    )
    volumes = {
        "gtv": ball(grid, subject.anatomy.lesion, 8),
        "liver": Volume(np.uint8(free.truth(0).voxels > 200), grid),
    }
    for name, volume in (volumes | {"exhale": gated.series[3], "inhale": gated.series[0]}).items():
        write_volume(f"{name}.nrrd", volume)
    files = {"GATES": "gates.seq.nrrd", "FIXED": "exhale.nrrd", "MOVING": "inhale.nrrd"}
    return files | {f"VIEW{n}": f"us/view{n}.seq.nrrd" for n in range(2)}


@pytest.mark.slow
def test_every_example_runs(subject, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, jobs = write_inputs(subject, tmp_path), set()
    for page in PAGES:
        for language, code in re.findall(
            r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
        ):
            if language == "python" and page.name != "slicer.md":
                exec(code, {})
            for line in re.findall(r"^respmotion (.*)", code * (not language), re.M):
                words = [
                    files.get(word, word) for word in shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)
                ]
                command(*words, "--overwrite", "--no-pictures", *SMALLER.get(words[0], []))
                jobs.add(words[0])
    assert jobs == set(respmotion.jobs.JOBS) - {"demo"}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
