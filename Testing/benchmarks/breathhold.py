"""Ten phases of 512 x 512 x 140, from DICOM to the result folder."""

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
