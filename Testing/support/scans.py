from dataclasses import replace

import numpy as np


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
