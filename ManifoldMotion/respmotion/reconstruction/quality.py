"""What can be said of a reconstruction with no truth at hand."""

import numpy as np

from respmotion.parallel import each
from respmotion.reconstruction.result import Reconstruction
from respmotion.registration.flow import BreathingFlow
from respmotion.states.features import binned
from respmotion.values import Grid, SlicePosition, SliceScan
from respmotion.values.separable import gaussian_weights

_FRAMES, _COUGH_FRAMES = 20, 10
_COARSE_MM = 4.0
_BOTH_SIDES_MM = 180.0


def mean_intrinsic_dimension(scan: SliceScan) -> float | None:
    """The thesis's estimate (5.3.2): the fractal dimension of each position's images, averaged."""

    from respmotion.manifold.distances import intrinsic_dimension, squared_distances

    def estimate(position: SlicePosition) -> float | None:
        points = binned(position)[:200]
        return intrinsic_dimension(squared_distances(points.reshape(len(points), -1)))

    found = [value for value in each(estimate, scan.positions) if value is not None]
    return round(float(np.mean(found)), 2) if found else None


def agreement(result: Reconstruction) -> dict[str, float | None]:
    """The thesis's two measures, on a sample of frames.

    `consistency_error` (5.3.3) is the RMS difference between a volume and the one built around a slice of it.
    `diaphragm_correlation` (figure 7.3) is between the outer thirds, if the stack spans both sides.
    """
    scan, stack = result.scan, result.scan.stacks[0]
    rng, step = np.random.default_rng(0), np.rint(_COARSE_MM / stack.grid.spacing).clip(1).astype(int)
    # A shift or a cough would pass for breathing, differently on each side.
    calm = (result.posture_of == 0) & ~np.isin(np.arange(len(result)), _around_coughs(result))
    candidates = np.flatnonzero(calm) if calm.sum() >= _FRAMES else np.arange(len(result))
    frames = rng.choice(candidates, min(_FRAMES, len(result)), replace=False)
    coarse = tuple(slice(None, None, n) for n in step)

    def compare(pair: tuple[int, int]) -> tuple[np.ndarray, float]:
        frame, p = pair
        numbers = frame, scan.positions[p].frames[result.chosen[frame, p]]
        own, other = (result.frame(n).voxels.astype(np.float32) for n in numbers)
        return own[coarse].copy(), float(np.mean((own - other) ** 2))

    volumes, squares = zip(*each(compare, zip(frames, rng.choice(stack.members, len(frames))), "Checking"))
    return {
        "consistency_error": float(np.sqrt(np.mean(squares))),
        "diaphragm_correlation": _left_with_right(np.array(volumes), stack.grid.cropped(coarse)),
    }


def _around_coughs(result: Reconstruction) -> np.ndarray:
    frames = [cough["frame"] for cough in result.findings.get("coughs", [])]
    return np.add.outer(frames, np.arange(-_COUGH_FRAMES, _COUGH_FRAMES + 1))


def _left_with_right(volumes: np.ndarray, grid: Grid) -> float | None:
    axis = int(abs(grid.directions[:, 0]).argmax())
    third = grid.shape[axis] // 3
    if (
        not grid.oriented
        or grid.shape[axis] * grid.spacing[axis] < _BOTH_SIDES_MM
        or not third
        or len(volumes) < 8
    ):
        return None
    box = [slice(None)] * 3
    deep = int(abs(grid.directions[:, 1]).argmax())
    if deep != axis and grid.shape[deep] * grid.spacing[deep] > _BOTH_SIDES_MM / 2:
        # Without the front of the chest, which has a rhythm of its own.
        box[deep] = (
            np.s_[grid.shape[deep] // 3 :] if grid.steps[deep, 1] > 0 else np.s_[: -grid.shape[deep] // 3]
        )
    boxes = [(*box[:axis], side, *box[axis + 1 :]) for side in (np.s_[:third], np.s_[-third:])]
    left, right = (BreathingFlow(volumes[:, *box], grid.cropped(box)).depths()[0] for box in boxes)
    return float(np.corrcoef(left, right)[0, 1]) if np.ptp(left) and np.ptp(right) else None


def liveliest_voxel(result: Reconstruction) -> np.ndarray:
    """Indices in the first stack of the planes in which breathing changes most."""
    exhale, inhale = (result.frame(int(abs(result.signal - depth).argmin())).voxels for depth in (0, 1))
    change, grid = inhale.astype(np.float32) - exhale, result.scan.stacks[0].grid
    if grid.shape[upright := int(abs(grid.directions[:, 2]).argmax())] > 1:
        change *= np.gradient(inhale.astype(np.float32) + exhale, axis=upright)  # the diaphragm, not the skin
    change = abs(change)
    profiles = [change.sum(tuple({0, 1, 2} - {axis})) for axis in range(3)]
    return np.array(
        [gaussian_weights(np.arange(len(p)), len(p), len(p) / 20).dot(p).argmax() for p in profiles]
    )
