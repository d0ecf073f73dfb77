"""Sweeps mu for the methods whose best value the thesis does not state, on simulated coronal scans."""

import numpy as np

from respmotion import AlignSettings, reconstruct
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.scoring import ReconstructionScore
from respmotion.simulation.slices import simulate_scan

PROTOCOL = {"orientation": "coronal", "gated": True, "positions": 24, "gap": 4, "samples": 50, "pixel": 3}

scores = [ReconstructionScore(simulate_scan(SimulateSettings(seed=seed, **PROTOCOL))) for seed in (1, 2, 3)]
limits = [score.best_stack_error() for score in scores]
mus = 10.0 ** np.arange(-5, 4)
print("Error over that of the best stack, for mu =", *(f"{mu:g}" for mu in mus))
for method in ("sam", "sga-sim", "sga-nn", "sga-lem", "full", "jmr"):
    results = [[reconstruct(s.scan, AlignSettings(method=method, mu=mu)) for s in scores] for mu in mus]
    ratios = [
        np.mean([s.error(r.frame) / best for s, r, best in zip(scores, row, limits)]) for row in results
    ]
    print(f"{method:8}", *(f"{ratio:5.2f}" for ratio in ratios), flush=True)
