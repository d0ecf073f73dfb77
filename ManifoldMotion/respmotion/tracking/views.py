"""One slice position's view of the 3D motion: its exhale image, and where its pixels lie among the nodes."""

from typing import NamedTuple

import numpy as np

from respmotion.motion.nodes import node_weights
from respmotion.registration.modes import level_of
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled
from respmotion.values import Grid, SliceScan, separable
from respmotion.values.sampling import LinearSampler

_FINER = 1.6
_OFFSETS_MM = np.arange(-25.0, 25.1, 2.5)  # room for a shift of the patient, and for breathing on top of it
_THROUGH_A_SLICE_MM = 2.3  # the deviation of an 8 mm profile
_INTERPOLATED = 0.5  # the share of the change from the nearest exhale image that interpolation gets wrong
_SHIFT_STEP_MM = 3.0  # pixels are placed among the nodes anew when the patient has shifted by about this much


class Comparison(NamedTuple):
    residuals: np.ndarray  # (..., pixel): the slice less the moved exhale image
    slopes: np.ndarray  # (3, ..., pixel): of that image, by LPS displacement
    seen: np.ndarray  # False where a pixel comes from outside the picture


class View:
    """At one level of detail."""

    def __init__(self, slab: np.ndarray, plane: Grid, nodes: Grid, coarser: float) -> None:
        self._plane, self._mm = plane, coarser * level_of(plane)
        fine, grid = Images(slab[:, None], plane).shrunk(self._mm, _FINER), plane.coarsened(self._mm)
        around, points = _around(fine.grid), grid.points().reshape(-1, 3)
        self._exhale, self._last = LinearSampler(fine.voxels[:, 0]), np.array(around.shape[1:]) - 1
        self._rest = around.to_indices(points).T.astype(np.float32)
        self._to_index = np.linalg.inv(around.steps).astype(np.float32)
        self._points, self._grid = points, nodes
        self._steps_shifted = np.full(3, np.nan)
        self.follow(np.zeros(3))

    def follow(self, shift: np.ndarray) -> None:
        """The nodes move with the patient, so after a shift (3,) the pixels lie between other ones."""
        steps = np.rint(shift / _SHIFT_STEP_MM)
        if np.array_equal(steps, self._steps_shifted):
            return
        self._steps_shifted = steps
        points = self._points - _SHIFT_STEP_MM * steps
        self._covered = self._grid.holds(points)
        weights = node_weights(self._grid, points)
        self.nodes = np.unique(weights.indices)
        self.from_nodes = weights[:, self.nodes]
        self.to_nodes = self.from_nodes.T.tocsr()

    def softened(self, image: np.ndarray) -> np.ndarray:
        return Images(image[None, None], self._plane).shrunk(self._mm).voxels.ravel()

    def compare(self, soft: np.ndarray, displacement: np.ndarray) -> Comparison:
        """`displacement` is (3, candidate, pixel)."""
        places = np.tensordot(self._to_index.T, displacement, 1) + self._rest[:, None]
        moved, slopes = self._exhale.with_slopes(places)
        seen = self._covered & np.all(
            [abs(along - n / 2) <= n / 2 + 0.5 for along, n in zip(places[1:], self._last)], 0
        )
        # A breath-hold scan may have another gain.
        gain = (soft * seen).sum(-1, keepdims=True) / ((moved * seen).sum(-1, keepdims=True) + 1e-20)
        by_motion = np.tensordot(self._to_index, slopes, 1)
        return Comparison(soft / gain.clip(0.5, 2) - moved, by_motion, seen)


type Views = list[tuple[View, View]]  # of each position: the coarse one and the fine one


def views_of(exhale: SliceScan, nodes: Grid) -> Views:
    slabs = ((slab_at(exhale, p), position.plane) for p, position in enumerate(exhale.positions))
    return [(View(slab, plane, nodes, 2), View(slab, plane, nodes, 1)) for slab, plane in slabs]


def _around(plane: Grid) -> Grid:
    steps = np.vstack([plane.normal * (_OFFSETS_MM[1] - _OFFSETS_MM[0]), plane.steps[1:]])
    return Grid((len(_OFFSETS_MM), *plane.shape[1:]), plane.origin + _OFFSETS_MM[0] * plane.normal, steps)


def slab_at(exhale: SliceScan, p: int) -> np.ndarray:
    """What position `p` would show if the body moved through its plane by each offset."""
    from scipy.interpolate import CubicSpline

    own, members = exhale.positions[p], exhale.stacks[0].members
    if own.stack or len(members) < 3:
        around = _around(own.plane)
        seen = separable.blurred(
            resampled(exhale.unsorted(0), around).voxels, around, (_THROUGH_A_SLICE_MM, 0, 0)
        )
        return own.images + seen - seen[len(seen) // 2]
    # A spline loses less of thick slices' detail than straight lines do.
    depths = np.array([exhale.positions[q].plane.origin @ own.plane.normal for q in members])
    wanted = (depths[p] + _OFFSETS_MM).clip(
        1.5 * depths[0] - depths[1] / 2, 1.5 * depths[-1] - depths[-2] / 2
    )
    weights = CubicSpline(depths, np.eye(len(depths)), bc_type="natural")(wanted).astype(np.float32)
    return np.tensordot(weights, [exhale.positions[q].images[0] for q in members], 1)


def interpolation_misfit(exhale: SliceScan, p: int, shift: np.ndarray, comparison: Comparison) -> float:
    """The RMS misfit that is to be expected of position `p` once a shift has put it between the exhale images."""
    own = exhale.positions[p]
    normal = own.plane.normal
    others = np.array([exhale.positions[q].plane.origin for q in exhale.stacks[own.stack].members])
    apart = abs((own.plane.origin - shift - others) @ normal).min()
    slopes = (normal @ comparison.slopes)[comparison.seen]
    return float(_INTERPOLATED * apart * np.sqrt(slopes @ slopes / max(len(slopes), 1)))
