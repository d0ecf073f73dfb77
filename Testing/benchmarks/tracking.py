"""Two hours of treatment at one slice a heartbeat: the update must not slow down."""

import time

import numpy as np
from measure import verdict

import respmotion
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import simulate_scan

made = simulate_scan(
    SimulateSettings(orientation="mixed", gated=True, positions=30, samples=270, deep_from=135, seed=5)
)
scan, lesion, first = made.scan, made.subject.anatomy.lesion, 310
tracker, true = (
    respmotion.calibrate(scan.first(first), made.breath_hold(0.02)),
    made.subject.trajectory(lesion, made.states),
)
seconds, errors, bounds = [], [], []
for frame in range(first, len(scan)):
    start = time.perf_counter()
    tracker.update(scan.slice_at(frame), scan.timing.times[frame])
    point, bound = tracker.locate(lesion)
    seconds.append(time.perf_counter() - start)
    errors.append(np.linalg.norm(point - true[frame]))
    bounds.append(bound[0])
for name, part, allowed in (("first", np.s_[:1000], 1), ("last, deep", np.s_[-1000:], 2)):
    verdict(f"track, {name} 1,000 slices: update, 95%", 1000 * np.percentile(seconds[part], 95), 20, "ms")
    verdict(f"track, {name} 1,000 slices: mean error", np.mean(errors[part]), allowed, "mm")
    outside = np.mean(np.greater(errors[part], bounds[part]))
    verdict(f"track, {name} 1,000 slices: outside the bound", 100 * outside, 10, "%")
