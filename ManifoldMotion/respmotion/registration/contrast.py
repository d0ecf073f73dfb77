"""Whether two images have the same contrast. Where they do not, the engine invents motion to make them alike."""

import numpy as np

from respmotion.registration.pyramid import Images, flat, matrices, voxel_size
from respmotion.registration.similarity import LocalCorrelation
from respmotion.registration.warping import warp
from respmotion.values import DisplacementField, Volume, separable

_LEVEL_MM = 3.0
_FLOOR = 0.015**2
_LEAST_DETAIL = 0.05  # a window's deviation, as a share of the image's range
_MIRRORED = 0.7
_BROAD_MM = 30.0


def reversed_share(fixed: Volume, moving: Volume, field: DisplacementField) -> float:
    """The share of the detail in `fixed` that `moving` shows as a negative.

    That is where their local correlation is strongly negative, at rest or after the field's broad motion alone,
    and more strongly than the whole field makes it positive. True motion is explained better by the field.
    """
    size = voxel_size(fixed.grid)
    mm = max(size, min(_LEVEL_MM, (fixed.grid.spacing * fixed.grid.shape).max() / 40))
    ours, theirs = Images.of(fixed).normalised().shrunk(mm), Images.of(moving).normalised().shrunk(mm, 1.6)
    grid, soft = ours.grid, Volume(theirs.voxels[0], theirs.grid)
    local = LocalCorrelation(
        flat(ours.voxels, grid), matrices(grid, grid.coarsened(2 * mm), 1.5 * mm), _FLOOR
    )

    def correlation(under: DisplacementField | None) -> np.ndarray:
        return 1 - local.costs(flat(warp(soft, under, grid, sharp=False)[0][None], grid))

    broad = DisplacementField(separable.blurred(field.vectors, field.grid, _BROAD_MM), field.grid)
    negative = -np.minimum(correlation(None), correlation(broad))
    reversed_ = negative > np.maximum(abs(correlation(field)), _MIRRORED)
    detailed = local.deviation > _LEAST_DETAIL
    return float((reversed_ & detailed).sum() / max(detailed.sum(), 1))
