"""Ten phases of 512 x 512 x 140, from DICOM to the result folder; and one volume from a reconstruction."""

import tempfile
from pathlib import Path

from measure import run_command, verdict

from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import write_series
from respmotion.simulation.series import simulate_series
from respmotion.values import Grid

with tempfile.TemporaryDirectory() as scratch:
    folder, grid = Path(scratch), Grid.axial((140, 512, 512), (2.1, 0.8, 0.8), (-204, -204, -146))
    settings = SimulateSettings(kind="phases", modality="CT", volumes=10, seed=5)
    write_series(folder / "dicom", simulate_series(settings, grid=grid).series, "CT")
    took, peak = run_command("breathhold", folder / "dicom", "-o", folder / "out")
    verdict("4D CT: whole command", took, 180, "s")
    verdict("4D CT: peak memory", peak, 4, "GB")

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    run_command(
        "simulate", "-o", folder / "scan", "--positions=30", "--samples=100", "--pixel=1.5", "--seed=5"
    )
    run_command("reconstruct", folder / "scan/dicom", "-o", folder / "4d")
    took, peak = run_command("breathhold", folder / "4d", "-o", folder / "out")
    verdict("3,000 slices: whole command", took, 15, "s")
    verdict("3,000 slices: peak memory", peak, 1.5, "GB")
