from dataclasses import replace

import numpy as np

from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.slices import _planes
from respmotion.values import SlicePosition, SliceScan, Timing, Volume


def keeping(scan, kept):
    """The scan with only those frames."""
    number, times = np.cumsum(kept) - 1, scan.timing.times
    positions = tuple(
        replace(p, images=p.images[kept[p.frames]], frames=number[p.frames[kept[p.frames]]])
        for p in scan.positions
        if kept[p.frames].any()
    )
    return replace(
        scan, positions=positions, timing=replace(scan.timing, times=None if times is None else times[kept])
    )


def with_noise_at(scan, frames):
    """Those slices are nothing but noise."""
    rng, positions = np.random.default_rng(0), []
    for position in scan.positions:
        images, spoilt = position.images.copy(), np.isin(position.frames, frames)
        images[spoilt] = rng.uniform(0, images.max(), images[spoilt].shape)
        positions.append(replace(position, images=images))
    return replace(scan, positions=tuple(positions))


def ball(grid, centre, radius):
    return Volume((np.linalg.norm(grid.points() - centre, axis=-1) <= radius).astype(np.uint8), grid)


def altered(scan, change):
    """`change(images, share)` is given each image's place in time, from 0 to 1, as (sample, 1, 1)."""
    positions = [
        replace(p, images=change(p.images, p.frames[:, None, None] / len(scan))) for p in scan.positions
    ]
    return replace(scan, positions=tuple(positions))


def imaged(subject, planes, states, times=None, lift=0.0, noise=0.02):
    """The planes in turn, one a state. Lying prone, the whole trunk moves back by `lift` mm in a breath."""
    rng, positions = np.random.default_rng(0), []
    for p, plane in enumerate(planes):
        frames = np.arange(p, len(states), len(planes))
        shifts = np.round(lift * states[frames, :2].mean(1))
        cameras = {mm: subject.camera(replace(plane, origin=plane.origin - [0, mm, 0])) for mm in set(shifts)}
        clean = np.array([cameras[mm](state)[0] for mm, state in zip(shifts, states[frames])])
        positions.append(SlicePosition(plane, subject.noisy(clean, noise, rng).astype(np.int16), frames))
    return SliceScan(tuple(positions), Timing("none" if times is None else "per-slice", "test", times))


def planes_of(subject, orientation, count, gap=8, pixel=5):
    return _planes(subject, orientation, count, SimulateSettings(gap=gap, pixel=pixel))


def states_of(depths):
    """Diaphragm and chest together, without a heartbeat."""
    return np.outer(depths, [1, 1, 0, 0])
