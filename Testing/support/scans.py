from dataclasses import replace

import numpy as np

from respmotion.values import Volume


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
