"""3,000 slices, from DICOM to the result folder, one frame rebuilt from it, and a contour carried through it."""

import tempfile
import time
from pathlib import Path

import numpy as np
from measure import run_command, verdict

import respmotion
from respmotion.values import Grid, Volume

# Seconds, gigabytes, milliseconds a frame.
TARGETS = {"joint": (18, 1.5, 20), "sga-reg": (60, 1.5, 10), "sam": (8, 1, 10), "sga-sim": (8, 1, 10)}

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    run_command(
        "simulate", "-o", folder / "scan", "--positions=30", "--samples=100", "--pixel=1.5", "--seed=5"
    )
    for method, (seconds, gigabytes, milliseconds) in TARGETS.items():
        took, peak = run_command(
            "reconstruct", folder / "scan/dicom", "-o", folder / method, "--method", method
        )
        result, times = respmotion.open_reconstruction(folder / method), []
        for frame in np.random.default_rng(0).integers(len(result), size=100):
            start = time.perf_counter()
            result.frame(frame)
            times.append(time.perf_counter() - start)
        verdict(f"{method}: whole command", took, seconds, "s")
        verdict(f"{method}: peak memory", peak, gigabytes, "GB")
        verdict(f"{method}: one frame, 95th percentile", 1000 * np.percentile(times, 95), milliseconds, "ms")
    start = np.genfromtxt(folder / "scan/truth.csv", delimiter=",", names=True)[0]
    centre = np.array([start[name] for name in start.dtype.names if name.startswith("lesion")])
    grid = Grid.axial((41,) * 3, 1.0, centre - 20)
    inside = np.linalg.norm(grid.points() - centre, axis=-1) <= 6
    respmotion.write_volume(folder / "gtv.nrrd", Volume(inside.astype(np.uint8), grid))
    contour = "--contour", folder / "gtv.nrrd", "--contour-frame=0"
    verdict(
        "plan with a contour",
        run_command("plan", folder / "joint", "-o", folder / "plan", *contour)[0],
        3,
        "s",
    )
