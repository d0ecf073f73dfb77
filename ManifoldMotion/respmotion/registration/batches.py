"""Small images are registered many at a time, since each call costs as much as their pixels do."""

from collections.abc import Callable, Sequence

import numpy as np

from respmotion.parallel import stream
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled
from respmotion.values import VolumeSeries

_BATCH_VOXELS = 1_000_000


def in_batches[Result](
    work: Callable[[Images, list[int]], Sequence[Result]],
    series: VolumeSeries,
    stage: str = "",
    distances: VolumeSeries | None = None,
) -> list[Result]:
    """A result for each frame, from `work(images, frames)` on runs of frames that share a grid."""

    def run(frames: np.ndarray) -> list[Result]:
        volumes = {int(frame): series[frame] for frame in frames}
        groups = [[int(frames[0])]]
        for frame in list(volumes)[1:]:
            same = volumes[frame].grid.matches(volumes[groups[-1][0]].grid)
            groups[-1:] = [[*groups[-1], frame]] if same else [groups[-1], [frame]]
        results: list[Result] = []
        for group in groups:
            grid = volumes[group[0]].grid
            outlines = np.array([resampled(distances[n], grid).voxels for n in group]) if distances else None
            results += work(Images(np.array([volumes[n].voxels for n in group]), grid, outlines), group)
        return results

    size = max(_BATCH_VOXELS // series[0].voxels.size, 1)
    # Two parts at least, and the same on every computer, so that results do not depend on its cores.
    parts = np.array_split(np.arange(len(series)), min(max(-(-len(series) // size), 2), len(series)))
    return [result for results in stream(run, parts, stage) for result in results]
