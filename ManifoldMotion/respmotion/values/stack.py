from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.values.arrays import as_type, frozen
from respmotion.values.grid import Grid
from respmotion.values.separable import linear_weights

_EVEN = 0.02  # of the spacing: DICOM rounds positions
_WIDEST_BRIDGED_GAP = 2.5  # spacings: one lost position is interpolated, more are left empty


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel planes, and the regular grid that their images are stacked on."""

    members: np.ndarray  # the scan's positions, along the normal
    grid: Grid
    places: np.ndarray  # of each member along the grid's first axis, in slices

    @classmethod
    def of(cls, planes: Sequence[Grid], members: np.ndarray) -> "Stack":
        first = planes[0]
        if len(planes) == 1:
            return cls(frozen(members), first, frozen([0.0]))
        offsets = np.array([plane.origin - first.origin for plane in planes])
        depths = offsets @ first.normal
        if not (np.diff(depths) > 0).all():
            raise InputError("slices of one orientation lie in the same plane with different fields of view")
        if abs(offsets - np.outer(depths / depths[-1], offsets[-1])).max() > first.spacing[1:].min() / 2:
            raise InputError("slices of one orientation are shifted against each other within their plane")
        intervals = max(round(depths[-1] / np.median(np.diff(depths))), 1)
        if intervals > 10 * len(planes):
            raise InputError("slices of one orientation are too unevenly spaced to form a volume")
        places = depths / depths[-1] * intervals
        places = np.where(abs(places - places.round()) < _EVEN, places.round(), places)
        steps = np.vstack([offsets[-1] / intervals, first.steps[1:]])
        grid = Grid((intervals + 1, *first.shape[1:]), first.origin, steps, first.oriented)
        return cls(frozen(members), grid, frozen(places))

    @property
    def even(self) -> bool:
        return np.array_equal(self.places, np.arange(self.grid.shape[0]))

    @property
    def notes(self) -> list[str]:
        if self.even:
            return []
        gaps = np.diff(self.places)
        low, high = gaps.min() * self.grid.spacing[0], gaps.max() * self.grid.spacing[0]
        empty = ", and left empty in the widest gaps" if gaps.max() > _WIDEST_BRIDGED_GAP else ""
        return [f"Slices are {low:.1f} to {high:.1f} mm apart: volumes are interpolated between them{empty}."]

    def voxels(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """One image a member, as an array on the grid."""
        stacked = np.stack(images)
        if self.even:
            return stacked
        wanted = np.arange(self.grid.shape[0])
        below = (np.searchsorted(self.places, wanted, side="right") - 1).clip(0, len(self.places) - 2)
        gap = self.places[below + 1] - self.places[below]
        share = (wanted - self.places[below]) / gap
        weight = share.astype(np.float32)[:, None, None]
        voxels = (1 - weight) * stacked[below] + weight * stacked[below + 1]
        voxels[(gap > _WIDEST_BRIDGED_GAP) & (np.minimum(share, 1 - share) * gap > 0.5)] = stacked.min()
        return as_type(voxels, stacked.dtype)

    def replanned(
        self, images: Sequence[np.ndarray], aside_mm: np.ndarray, blended: bool
    ) -> list[np.ndarray]:
        """One image a member, from `images` that each belong `aside_mm` further along the normal.

        blended: whether to interpolate, and not take the nearest
        """
        shown = self.places + aside_mm / (self.grid.steps[0] @ self.grid.normal)
        order = shown.argsort()
        ranks = np.interp(self.places, shown[order], np.arange(len(order)))
        weights = linear_weights(ranks if blended else ranks.round(), len(order))
        return list(as_type(np.tensordot(weights, np.stack(images)[order], 1), images[0].dtype))

    def summary(self) -> dict[str, Any]:
        return {
            "orientation": self.grid.orientation,
            "positions": len(self.members),
            "matrix": list(self.grid.shape[:0:-1]),
            "spacing_mm": self.grid.spacing[::-1].round(4).tolist(),
        }


def is_axial(stack: Stack) -> bool:
    """Whether breathing takes the organs through the slices, more than along them."""
    return bool(abs(stack.grid.normal[2]) > 0.7)
