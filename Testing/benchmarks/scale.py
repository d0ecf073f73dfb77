"""Every default job through function, command and Slicer logic: small, usual, and ten times that.

`scale.py JOB...` runs only those. Each timing is a process of its own, so that its peak memory is known.
"""

import sys
import tempfile
from pathlib import Path

from measure import run_command, run_python, verdict

import respmotion
from respmotion.io.images import write_volume
from respmotion.io.sequences import write_sequence
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.series import simulate_series

FUNCTION = "import respmotion; respmotion.run({job!r}, *{inputs!r}, output={out!r}, **{options!r})"
SLICER_PYTHON = Path(__file__).parents[2] / ".venv-slicer/bin/python"
SLICER = """
import sys; from pathlib import Path; sys.path.append({testing!r})
from application.app import qSlicerApplication
from support.checkout import MODULE_FOLDERS
qSlicerApplication(Path({out!r} + "-home"), MODULE_FOLDERS, main_window=False)
from ManifoldMotion import ManifoldMotionLogic
from respmotion.jobs import JOBS
ManifoldMotionLogic().to_folder({job!r}, {inputs!r}, {out!r}, JOBS[{job!r}].settings(**{options!r})).wait()
"""


def simulated(folder, **settings):
    respmotion.run("simulate", output=folder, seed=11, **settings)
    return folder


def reconstruct(folder, scale):
    return [simulated(folder, positions=30, samples=round(100 * scale), pixel=4) / "dicom"], {}


def plan(folder, scale):
    made = simulated(folder, positions=10, samples=round(100 * scale), pixel=4)
    respmotion.run("reconstruct", made / "dicom", output=folder / "4d")
    return [folder / "4d"], {}


def track(folder, scale):
    made = simulated(folder, orientation="mixed", positions=15, samples=10 + round(25 * scale), pixel=4)
    return [made / "dicom"], {"points": str(made / "lesion.csv")}


def breathhold(folder, scale):
    folder.mkdir()
    write_sequence(
        folder / "a.seq.nrrd",
        simulate_series(SimulateSettings(kind="volumes", volumes=round(20 * scale), pixel=5, seed=11)).series,
    )
    return [folder / "a.seq.nrrd"], {}


def register(folder, scale):
    folder.mkdir()
    series = simulate_series(
        SimulateSettings(kind="phases", volumes=2, pixel=3.5 / scale ** (1 / 3), seed=11)
    ).series
    for n, volume in enumerate(series):
        write_volume(folder / f"{n}.nrrd", volume)
    return sorted(folder.iterdir()), {}


def compound(folder, scale):
    return sorted(
        simulated(folder, kind="ultrasound", volumes=max(round(100 * scale), 90), pixel=3).glob("view*")
    ), {}


def pet(folder, scale):
    made = simulated(folder, kind="pet", volumes=max(round(8 * scale), 2), pixel=5)
    return [made / "gates.seq.nrrd"], {"motion": str(made / "motion.seq.nrrd")}


verdict("respmotion --help", min(run_command("--help")[0] for _ in range(3)), 0.3, "s")
for job in sys.argv[1:] or ("reconstruct", "plan", "track", "breathhold", "register", "compound", "pet"):
    seconds = {}
    for size, scale in {"small": 0.2, "usual": 1, "tenfold": 10}.items():
        with tempfile.TemporaryDirectory() as scratch:
            inputs, options = globals()[job](Path(scratch, "input"), scale)
            named = {
                "job": job,
                "inputs": list(map(str, inputs)),
                "options": options,
                "testing": str(Path(__file__).parents[1]),
            }
            costs = {
                "function": run_python(FUNCTION.format(out=f"{scratch}/a", **named)),
                "command": run_command(
                    job, *inputs, "-o", f"{scratch}/b", *(f"--{k}={v}" for k, v in options.items())
                ),
                "Slicer": run_python(SLICER.format(out=f"{scratch}/c", **named), SLICER_PYTHON),
            }
        seconds[size] = costs["command"][0]
        print(
            f"{job:12}{size:8}",
            *(f"{way} {s:6.1f} s {gb:4.2f} GB " for way, (s, gb) in costs.items()),
            flush=True,
        )
    verdict(f"{job}: ten times the input", seconds["tenfold"] / seconds["usual"], 12, "x")
