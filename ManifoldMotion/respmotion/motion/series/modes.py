"""From a field for each frame to a `MotionModel`: with few modes, to shed noise, or with enough to lose nothing."""

from collections.abc import Sequence

import numpy as np

from respmotion.values import DisplacementField, separable
from respmotion.values.motion import MotionModel

FEWEST_FRAMES = 5  # with fewer, shared motion cannot be told from noise
_SCORE_BLUR_MM = 15.0
_ABOVE_NOISE = 3.0  # times the median singular value
_FRAMES_A_SHARED_MODE, _MOST_SHARED_MODES = 4, 6
_NEGLIGIBLE_MM = 0.03  # RMS over a field: under a tenth of the registration's own error
_MODES_TO_DOUBLE = 20  # that allowance, so that a long cine does not get a mode for each frame's noise


def shared_motion(fields: Sequence[DisplacementField], trusted: np.ndarray) -> MotionModel:
    """Breathing has few degrees of freedom, so the frames' fields share a few modes. Noise does not.

    The weights w_n are one, and the principal scores of the blurred field u_n. The modes keep their detail:

        U = argmin sum over trusted n of |u_n - sum_k w_nk U_k|^2

    trusted: (frame,) of bool. With too few of those, the fields stay as they are.
    """
    if trusted.sum() < FEWEST_FRAMES:
        return whole_motion(fields)
    grid = fields[0].grid
    shrink = separable.between(grid, grid.coarsened(_SCORE_BLUR_MM), _SCORE_BLUR_MM)
    smooth = np.array([separable.apply(shrink, field.vectors).ravel() for field in fields])
    smooth -= smooth[trusted].mean(0)
    _, strengths, directions = np.linalg.svd(smooth[trusted], full_matrices=False)
    most = min(int(trusted.sum()) // _FRAMES_A_SHARED_MODE, _MOST_SHARED_MODES)
    rank = int(np.clip((strengths > _ABOVE_NOISE * np.median(strengths)).sum(), 1, most))
    weights = np.column_stack([np.ones(len(fields)), smooth @ directions[:rank].T])
    modes = np.zeros((rank + 1, *fields[0].vectors.shape), np.float32)
    for frame, shares in zip(np.flatnonzero(trusted).tolist(), np.linalg.pinv(weights[trusted]).T):
        modes += np.multiply.outer(shares.astype(np.float32), fields[frame].vectors)
    return MotionModel(grid, modes, weights, forward=True)


def whole_motion(fields: Sequence[DisplacementField]) -> MotionModel:
    """The fields' principal modes, each of 1 mm RMS, strongest first: as many as leave no field changed noticeably.

    The mean is not taken out, so a field of zero keeps weights of zero.
    """
    grid = fields[0].grid
    rows = np.array([field.vectors.ravel() for field in fields])
    variances, shares = np.linalg.eigh((rows @ rows.T).astype(float) / np.prod(grid.shape))
    # Column k: the most that any field would lose, in mm^2, without the k + 1 weakest modes.
    lost = np.cumsum(shares**2 * variances.clip(0), axis=1).max(0)
    allowed = _NEGLIGIBLE_MM * (1 + np.arange(len(rows))[::-1] / _MODES_TO_DOUBLE)
    rank = max(int((lost > allowed**2).sum()), 1)
    shares = shares[:, ::-1][:, :rank] * rows.any(1, keepdims=True)
    sizes = np.sqrt(variances[::-1][:rank].clip(_NEGLIGIBLE_MM**2))
    modes = (shares / sizes).T.astype(np.float32) @ rows
    return MotionModel(grid, modes.reshape(rank, 3, *grid.shape), shares * sizes, forward=True)
