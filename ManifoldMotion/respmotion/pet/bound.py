"""How well the place of a lesion in the corrected image is known."""

import numpy as np

from respmotion.pet.lesion import lesion_near
from respmotion.pet.method import Corrected
from respmotion.registration.warping import warp
from respmotion.values import Volume, VolumeSeries
from respmotion.values.motion import BOUND_OVER_RMS

_GROUPS = 3  # enough to show a trend with the motion, and few enough for each to show the lesion
_BOX_MM = 40.0  # to each side: the reach of the search for the hottest spot, and of its centroid, with room to spare


def centre_bound(gates: VolumeSeries, done: Corrected, centre: np.ndarray) -> float:
    """The distance in mm within which the lesion's true centre in the reference state should lie, 19 times in 20.

    The gates are grouped by how far they were moved at `centre` c, and the lesion is found again in each aligned
    group g, at c_g. Noise scatters these. Motion that is too small or too large puts them in a row, at whose
    start, in the group that was hardly moved, the truth lies:

        bound^2 / 1.96^2 = mean_g |c_g - c|^2 + |c_0 - c|^2 + h^2 / 12

    The last term is the rounding to voxels of size h, which all groups share.
    """
    whole = done.corrected.grid
    middle, reach = whole.to_indices(centre), _BOX_MM / whole.spacing
    firsts, lasts = np.floor(middle - reach).clip(0).astype(int), np.ceil(middle + reach).astype(int)
    grid = whole.cropped(tuple(map(slice, firsts, lasts + 1)))
    moved_mm = np.linalg.norm(done.motion.weights @ done.motion.modes_at(centre[None])[:, 0], axis=1)
    ranked = [int(gate) for gate in np.argsort(moved_mm, kind="stable") if done.weights[gate] > 0]
    squared_misses = []
    for group in np.array_split(ranked, min(_GROUPS, len(ranked))):
        aligned = [warp(gates[gate], done.motion.field(gate), grid)[0] for gate in group]
        mean = Volume(np.average(aligned, 0, done.weights[group]).astype(np.float32), grid)
        squared_misses.append(((lesion_near(mean, centre).centre - centre) ** 2).sum())
    rounding = (whole.spacing[whole.axes] ** 2).mean() / 12
    return float(BOUND_OVER_RMS * np.sqrt(np.mean(squared_misses) + squared_misses[0] + rounding))
