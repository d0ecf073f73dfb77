"""A contour that was drawn on one frame, carried to all the others."""

from dataclasses import dataclass

import numpy as np

from respmotion.parallel import stream
from respmotion.reconstruction.result import Reconstruction
from respmotion.registration.engine import register_many
from respmotion.registration.masks import mask_on
from respmotion.registration.warping import warp
from respmotion.states.measuring import spread_out, thinned
from respmotion.values import DisplacementField, Volume
from respmotion.values.motion import FrameMotion

_MARGIN_MM = 55.0  # the deepest breath, and anatomy around that
_REGISTERED = 8
_UNITED = 80
_RIDGE = 0.02


@dataclass(frozen=True)
class CarriedContour:
    drawn: Volume  # 1 inside, on the reconstruction's grid
    box: tuple[slice, ...]  # that it never leaves
    motion: FrameMotion
    trajectory: np.ndarray  # of its centre: (frame, 3)
    extremes: np.ndarray  # frames that span all the breathing

    def in_state_of(self, frames: np.ndarray) -> Volume:
        """In their mean state."""
        motion, part = self.motion, self.drawn.grid.cropped(self.box)
        field = DisplacementField(np.tensordot(motion.weights[frames].mean(0), motion.modes, 1), motion.grid)
        shares = warp(Volume(self.drawn.voxels[self.box], part), field.inverse(), part, sharp=False)[0]
        voxels = np.zeros(self.drawn.grid.shape, np.uint8)
        # The volume is kept as far as one half allows, so that a contour of a few voxels cannot vanish.
        voxels[self.box] = shares >= np.clip(
            np.sort(shares, None)[-round(float(shares.sum())) or -1], 0.1, 0.5
        )
        return Volume(voxels, self.drawn.grid)

    def union(self) -> Volume:
        voxels = self.drawn.voxels.copy()
        for carried in stream(self.in_state_of, self.extremes[:, None], "Uniting contours"):
            voxels |= carried.voxels
        return Volume(voxels, self.drawn.grid)


def carry_contour(result: Reconstruction, contour: Volume, frame: int) -> CarriedContour:
    """A few frames are registered, and their fields regressed on the breathing state."""
    grid = result.scan.stacks[0].grid
    inside = np.argwhere(mask := mask_on(contour, grid, "the contour"))
    margin = np.ceil(_MARGIN_MM / grid.spacing).astype(int)
    box = tuple(map(slice, (inside.min(0) - margin).clip(0), inside.max(0) + margin + 1))
    states = result.coordinates / (result.coordinates[:, 0].std() or 1)
    sound = np.setdiff1d(np.arange(len(result)), result.findings.get("corrupt_frames", []))
    trusted = np.flatnonzero(result.trusted) if result.trusted.mean() > 0.5 else sound

    def spanning(frames: np.ndarray, count: int) -> np.ndarray:
        return frames[spread_out(states[frames], int(states[frames, 0].argmax()), count)]

    def around_it(number: int) -> Volume:
        return Volume(result.frame(number).voxels[box], grid.cropped(box))

    registered = spanning(trusted, _REGISTERED)
    fields = register_many(around_it(frame), list(map(around_it, registered)))
    weights = states - states[frame]
    design, nodes = weights[registered], fields[0].grid
    solver = np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T)
    modes = np.tensordot(solver, [field.vectors for field in fields], 1).astype(np.float32)
    points = grid.to_points(thinned(inside, 5000))
    moves = np.array([DisplacementField(mode, nodes).at(points).mean(0) for mode in modes])
    return CarriedContour(
        Volume(mask.astype(np.uint8), grid),
        box,
        FrameMotion(nodes, modes, weights, forward=True),
        grid.to_points(inside.mean(0)) + weights @ moves,
        spanning(sound, _UNITED),
    )
