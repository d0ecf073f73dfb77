"""How well a contour follows the simulator's lesion in each kind of scan, and whether its bounds hold."""

import sys
from pathlib import Path

import numpy as np
from measure import verdict

import respmotion
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import simulate_scan

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.paths import followed

USUAL = {"positions": 16, "samples": 30, "pixel": 3, "curve": 1.5, "lag": 0.3}
AXIAL = {"orientation": "axial", "thickness": 5, "positions": 24}
# The settings, and the target for the mean error in mm.
SCANS = {
    "sagittal": ({}, 0.7),
    "coronal, prone": ({"orientation": "coronal", "prone": True}, 0.7),
    "axial": (AXIAL, 0.7),
    "sagittal, in turn": ({"order": "sequential"}, 1.2),
    "axial, in turn": (AXIAL | {"order": "sequential"}, 1.2),
    "creep, a shift and coughs": ({"creep": 5, "shift": "3,-2,5", "coughs": 2}, 1.0),
    "in step": ({"period": 4.32, "irregularity": 0.1}, 1.2),
}

for name, (settings, target) in SCANS.items():
    simulations = (simulate_scan(SimulateSettings(**USUAL | settings, seed=seed)) for seed in (11, 12))
    found = [followed(made, respmotion.reconstruct(made.scan)) for made in simulations]
    error, kept, bound, covered = np.mean(found, axis=0)
    verdict(f"{name}: error", error, target, "mm")
    verdict(f"  range lost or gained ({kept:.2f} kept)", 100 * abs(1 - kept), 5, "%")
    verdict("  bound", bound, round(3 * error + 0.5, 2), "mm")
    verdict("  frames outside it", 100 * (1 - covered), 10, "%")
