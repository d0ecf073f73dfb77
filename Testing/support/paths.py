"""A contour around the simulator's lesion, carried through a reconstruction and scored against the truth."""

from typing import NamedTuple

import numpy as np

from respmotion.reconstruction.contour import carry_contour
from respmotion.values import Grid
from support.scans import ball


class Followed(NamedTuple):
    error_mm: float  # the mean over frames
    range_kept: float  # from head to foot, for 95% of the time
    bound_mm: float
    covered: float  # the share of frames within their bound


def drawn(simulation):
    """A frame near exhale, and the lesion's contour in it."""
    depth = simulation.states[: len(simulation.states) // 3, 0]
    frame = int(np.argsort(depth)[len(depth) // 10])
    centre = simulation.path()[frame]
    return frame, ball(Grid.axial((17,) * 3, 1.0, centre - 8), centre, 6)


def followed(simulation, result):
    frame, contour = drawn(simulation)
    carried, truth = carry_contour(result, contour, np.array([frame])), simulation.path()
    errors = np.linalg.norm(carried.trajectory - truth, axis=1)
    found, true = (np.ptp(np.percentile(path[:, 2], [2.5, 97.5])) for path in (carried.trajectory, truth))
    return Followed(errors.mean(), found / true, carried.bound_mm.mean(), np.mean(errors <= carried.bound_mm))
