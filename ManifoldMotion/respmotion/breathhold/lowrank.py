"""Breathing has few degrees of freedom, so the frames' fields share a few modes. Noise does not."""

from collections.abc import Sequence

import numpy as np

from respmotion.values import DisplacementField, separable

_SCORE_BLUR_MM = 15.0
_ABOVE_NOISE = 3.0  # times the median singular value
FEWEST_FRAMES = 5


def shared_motion(fields: Sequence[DisplacementField], trusted: np.ndarray) -> list[DisplacementField]:
    """Each field as the modes of the `trusted` ones explain it. With too few of those, the fields as they are."""
    most = int(trusted.sum()) // 4
    if trusted.sum() < FEWEST_FRAMES:
        return list(fields)
    grid = fields[0].grid
    shrink = separable.between(grid, grid.coarsened(_SCORE_BLUR_MM), _SCORE_BLUR_MM)
    smooth = np.array([separable.apply(shrink, field.vectors).ravel() for field in fields])
    smooth -= smooth[trusted].mean(0)
    _, strengths, modes = np.linalg.svd(smooth[trusted], full_matrices=False)
    rank = int(np.clip((strengths > _ABOVE_NOISE * np.median(strengths)).sum(), 1, min(most, 6)))
    design = np.column_stack([np.ones(len(fields)), smooth @ modes[:rank].T])
    basis = np.zeros((rank + 1, *fields[0].vectors.shape), np.float32)
    for frame, shares in zip(np.flatnonzero(trusted).tolist(), np.linalg.pinv(design[trusted]).T):
        basis += np.multiply.outer(shares.astype(np.float32), fields[frame].vectors)
    return [DisplacementField(np.tensordot(row.astype(np.float32), basis, 1), grid) for row in design]
