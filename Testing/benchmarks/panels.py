"""3,000 slices through the ManifoldMotion panel: the whole job, the window's longest pause, and scrubbing."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import run_command, verdict

sys.path.append(str(Path(__file__).parents[1]))

from application.app import qSlicerApplication
from application.user import User
from support.checkout import MODULE_FOLDERS

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    run_command(
        "simulate", "-o", folder / "scan", "--positions=30", "--samples=100", "--pixel=1.5", "--seed=5"
    )
    app = qSlicerApplication(folder, MODULE_FOLDERS)
    verdict("Loading both modules", 1000 * app.loading_seconds, 50, "ms")
    user = User(app.panel("ManifoldMotion"))
    user.enter("Folder:", folder / "scan/dicom")
    user.wait()
    start = time.perf_counter()
    user.run("Align")
    verdict("Panel: from Align to the view", time.perf_counter() - start, 15, "s")
    verdict("Panel: longest pause of the window", user.longest_freeze, 1, "s")
    times, peaks = [], []
    for frame in np.random.default_rng(0).permutation(3000)[:1000].tolist():
        start = time.perf_counter()
        user.logic.current.go_to(frame)
        times.append(time.perf_counter() - start)
        peaks.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20)
    verdict("Panel: one frame, 95th percentile", 1000 * np.percentile(times, 95), 30, "ms")
    verdict("Panel: memory gained over 900 frames", peaks[-1] - peaks[100], 20, "MB")
