"""One view in miniature: what its sector shows, and how deep a breath each frame is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from respmotion.errors import InputError
from respmotion.parallel import each
from respmotion.registration.pyramid import voxel_size
from respmotion.registration.rigid import Masked, moved
from respmotion.states.exhale import motion_between, outer_fifths
from respmotion.states.measuring import thinned
from respmotion.values import Grid, Volume, VolumeSeries, separable
from respmotion.values.sampling import LinearSampler

_MINIATURE_VOXELS = 36**3, 80**2
_SHADOW, _DARK = 0.65, 0.35  # of the brightness around, and of the usual one
_WIDEST_SHADOW_MM = 32.0
_POINTS = 2500
_STEPS = 4
_AT_ONCE = 50
_STRAY = 3.0
_MOVING_SHARE = 0.5  # of the motion where it is largest
_LEAST_HOLD = 8  # frames


@dataclass(frozen=True)
class View:
    series: VolumeSeries
    sector: np.ndarray
    lit: np.ndarray  # the sector without its shadows
    small: Masked  # every frame
    moving: np.ndarray  # the organs that give the depths, on the grid of `small`
    depths: np.ndarray  # mm along `direction`
    direction: np.ndarray

    @property
    def grid(self) -> Grid:
        return self.series[0].grid

    def turned_over(self) -> "View":
        return replace(self, depths=-self.depths, direction=-self.direction)

    def breath_hold(self) -> np.ndarray:
        """The first frames, if they lie still at exhale for longer than any later rest."""
        still = 0.03 * np.ptp(self.depths)
        count = int(np.argmax(np.append(abs(self.depths - np.median(self.depths[:3])) > still, True)))
        held = count >= _LEAST_HOLD and self.depths[:count].std() < still / 3
        at_exhale = self.depths[0] < np.percentile(self.depths, 5) + 5 * still
        rests = ndimage.label(abs(self.depths[count:] - self.depths[0]) <= still)[0]
        longest = count > np.bincount(rests, minlength=2)[1:].max()
        return np.arange(count * bool(held and at_exhale and longest))

    def exhale(self) -> np.ndarray:
        held = self.breath_hold()
        return held if len(held) else np.flatnonzero(self.depths <= np.percentile(self.depths, 15))

    def mean_of(self, frames: np.ndarray) -> Masked:
        total = np.zeros(self.grid.shape, np.float32)
        for frame in frames:
            total += self.series[frame].voxels
        return Masked(total / len(frames), self.lit, self.grid)

    def without_strays(self, bins: np.ndarray) -> np.ndarray:
        """A frame that is unlike the rest of its bin, as in a cough or when the probe slips, leaves it."""
        rows, apart = self.small.voxels[:, self.small.mask], np.zeros(len(bins))
        for number in np.unique(bins[bins >= 0]):
            apart[bins == number] = ((rows[bins == number] - np.median(rows[bins == number], 0)) ** 2).mean(1)
        return np.where(apart > _STRAY * np.percentile(apart, 90), -1, bins)


def survey(series: VolumeSeries, number: int) -> View:
    grid = series[0].grid
    if len(series) < 10 or len(grid.axes) < 2:
        raise InputError(f"view {number} needs at least 10 frames, of two or three dimensions")
    some = np.array([series[int(n)].voxels for n in np.linspace(0, len(series) - 1, 10)])
    # What never changes is not anatomy: the space around the sector, and text on the screen.
    changing = np.squeeze(np.ptp(some, axis=0) > 0)
    sector = ndimage.binary_closing(np.pad(changing, 2, "edge"), iterations=2)[(np.s_[2:-2],) * changing.ndim]
    if not (sector := sector.reshape(grid.shape)).any():
        raise InputError(f"view {number} shows no motion")
    mm = voxel_size(grid) * max(
        (some[0].size / _MINIATURE_VOXELS[len(grid.axes) == 2]) ** (1 / len(grid.axes)), 1
    )
    coarse = grid.coarsened(mm)
    shrink = separable.between(grid, coarse, 0.45 * mm)
    share, inside = separable.apply(shrink, sector), sector.astype(np.float32)

    def miniature(frame: int) -> np.ndarray:
        if not (volume := series[frame]).grid.matches(grid):
            raise InputError(f"frame {frame} of view {number} is on another grid than its first")
        return separable.apply(shrink, volume.voxels * inside) / (share + 1e-4)

    frames = np.array(each(miniature, range(len(series)), "Reading frames"))
    brightest = frames.max(0) - min(frames.min(), 0)
    usual = np.median(brightest[share > 0.5])
    # A shadow is narrow and dark in every frame. The lung is dark too, but wide, and its edge is worth having.
    width = np.rint(_WIDEST_SHADOW_MM / coarse.spacing).astype(int) | 1
    solid = ndimage.grey_opening(np.where(share > 0.5, brightest, 0), 3)
    margins = [(n * (size > 1),) * 2 for n, size in zip(width, coarse.shape)]
    around = ndimage.grey_closing(np.pad(solid, margins), width)[*(slice(n, -n or None) for n, _ in margins)]
    shadow = (brightest < _SHADOW * around) & (around > _DARK * usual) & (share > 0.5)
    lit = sector & (separable.apply(separable.between(coarse, grid), shadow) < 0.1)
    small = Masked(frames, (share > 0.5) & ~shadow, coarse)
    rows = (frames - frames.mean(0))[:, small.mask]
    leading = np.linalg.eigh(rows @ rows.T)[1][:, -1]
    middle = int(abs(leading - np.percentile(leading, [5, 95]).mean()).argmin())
    moving = _moving_organs(small, leading)
    shifts = shifts_from(small, middle, small, np.eye(4), moving)
    direction = np.linalg.svd(shifts - shifts.mean(0), full_matrices=False)[2][0]
    return View(series, sector, lit, small, moving, shifts @ direction, direction)


def ends_of(frames: Masked, depths: np.ndarray) -> tuple[Volume, Volume]:
    """The mean of the frames at the low and at the high end of `depths`, as contrast within the sector."""
    low, high = (
        replace(frames, voxels=frames.voxels[end].mean(0)).contrast(voxel_size(frames.grid))
        for end in outer_fifths(depths)
    )
    return Volume(low.voxels * low.mask, low.grid), Volume(high.voxels * high.mask, high.grid)


def _moving_organs(frames: Masked, rough_depths: np.ndarray) -> np.ndarray:
    """Where breathing moves tissue furthest. The body wall and fixed echoes would hold a common shift back."""
    motion = np.linalg.norm(motion_between(*ends_of(frames, rough_depths)).on(frames.grid).vectors, axis=0)
    return frames.mask & (motion >= _MOVING_SHARE * np.percentile(motion[frames.mask], 90))


def shifts_from(
    known: Masked, frame: int, frames: Masked, matrix: np.ndarray, within: np.ndarray | bool = True
) -> np.ndarray:
    """How far what moves in `known` has moved from that frame, in each of `frames`: (frame, 3), on known's axes.

    `matrix` leads from `known` to `frames`. Only voxels of `known` that are `within` have a say.
    """
    count, size = len(frames.voxels), voxel_size(known.grid)
    widest = min(14, (known.grid.spacing * known.grid.shape).max() / 12)
    some = replace(known, voxels=known.voxels[[frame, *thinned(np.arange(len(known.voxels)), 100)]])
    probes = [(mm, *_probe(some, mm, within)) for mm in (widest, np.sqrt(widest * size), size)]

    def follow(start: int) -> np.ndarray:
        part = replace(frames, voxels=frames.voxels[start : start + _AT_ONCE])
        shifts = np.zeros((len(part.voxels), 3))
        for mm, points, template, solver in probes:
            theirs = part.contrast(mm)
            rest = theirs.grid.to_indices(moved(matrix, points)).T[:, None].astype(np.float32)
            sampler, per_mm = (
                LinearSampler(theirs.voxels, batched=True),
                matrix[:3, :3].T @ np.linalg.inv(theirs.grid.steps),
            )
            for _ in range(_STEPS):
                found = sampler(rest + (shifts @ per_mm).T[..., None].astype(np.float32))
                shifts += ((template - found) @ solver).clip(-mm, mm)
        return shifts

    return np.vstack(each(follow, range(0, count, _AT_ONCE)))


def _probe(some: Masked, mm: float, within: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points that change most, the first frame's values there, and what turns a difference into a shift."""
    ours = some.contrast(mm)
    grid, template = ours.grid, ours.voxels[0]
    allowed = separable.apply(separable.between(some.grid, grid), some.mask & within) > 0.9
    spread = ours.voxels.var(0) * ours.mask * allowed
    chosen = spread > max(np.sort(spread, None)[-min(_POINTS, spread.size // 4)], 0)
    slopes = np.array([np.gradient(template, grid.spacing[axis], axis=axis)[chosen] for axis in grid.axes])
    return grid.points()[chosen], template[chosen], np.linalg.pinv(slopes) @ grid.directions[grid.axes]
