"""How much closer to a 2 mm truth `breathhold` comes than the interpolated stack, with the motion that it finds."""

from dataclasses import replace

import numpy as np
from measure import verdict

import respmotion
from respmotion.registration.warping import resampled
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import SimulatedScan, make_subject, simulate_scan
from respmotion.values import Grid, SliceScan, Timing

SETTINGS = SimulateSettings(positions=20, samples=30, pixel=2, seed=5)
MARGIN_MM = 8  # at the ends of the stack, where tissue leaves the slices


def one_after_the_other(first, second):
    """Two stacks as one scan."""
    times = first.scan.timing.times
    times = np.concatenate([times, second.scan.timing.times + times[-1] + SETTINGS.slice_time])
    later = [replace(p, frames=p.frames + len(first.scan), stack=1) for p in second.scan.positions]
    scan = SliceScan((*first.scan.positions, *later), Timing("per-slice", "simulation", times))
    return SimulatedScan(first.subject, scan, np.vstack([first.states, second.states]))


def errors(made, result, reference):
    """Of the interpolated stack and of the sharp volume: their RMS difference from the truth."""
    held = respmotion.hold_reconstruction(result, respmotion.FusionSettings(reference=reference))
    whole, margin = held.volume.grid, round(MARGIN_MM / 2)
    inner = Grid(
        (whole.shape[0] - 2 * margin, *whole.shape[1:]), whole.to_points((margin, 0, 0)), whole.steps
    )
    state = made.states[held.frames].mean(0) * [1, 1, 1, 0]  # with the heart at rest
    truth = made.subject.camera(inner, 0)(state)
    return [
        np.sqrt(np.mean((resampled(v, inner).voxels - truth) ** 2)) for v in (held.reference, held.volume)
    ]


subject = make_subject(SETTINGS)
scans = {
    name: simulate_scan(replace(SETTINGS, orientation=name, seed=SETTINGS.seed + n), subject)
    for n, name in enumerate(("axial", "mixed", "sagittal"))
}
scans["sagittal and axial"] = one_after_the_other(scans.pop("sagittal"), scans["axial"])
for name, made in scans.items():
    result = respmotion.reconstruct(made.scan)
    for reference in ("end-exhale", "mid-position", "end-inhale"):
        stack, sharp = errors(made, result, reference)
        verdict(f"{name}, {reference}: over the stack", 20 * np.log10(sharp / stack), -1.5, "dB")
