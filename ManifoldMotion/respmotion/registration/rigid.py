"""Rigid motion of images that are valid only inside a mask, as ultrasound sectors are."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from respmotion.parallel import each
from respmotion.registration.pyramid import voxel_size
from respmotion.values import Grid, separable
from respmotion.values.sampling import LinearSampler

_ANGLES = np.radians(np.arange(-36, 37, 12))
_SEARCH_VOXELS = 20  # along the longest side of a volume
_LEAST_OVERLAP = 0.12
_CANDIDATES = 12
_POINTS = 30_000


@dataclass(frozen=True)
class Masked:
    voxels: np.ndarray  # (..., k, j, i)
    mask: np.ndarray
    grid: Grid

    def contrast(self, mm: float) -> "Masked":
        """Detail of about that size, relative to its surroundings, so that gain and attenuation drop out."""
        grid = self.grid.coarsened(mm)
        near, share = self._mean_around(grid, 0.7 * mm)
        wide = self._mean_around(grid, 2 * mm + 4)[0]
        return Masked((near - wide) / (abs(wide) + 0.2 * abs(wide).mean() + 1e-20), share > 0.6, grid)

    def _mean_around(self, grid: Grid, mm: float) -> tuple[np.ndarray, np.ndarray]:
        matrices = separable.between(self.grid, grid, mm)
        share = separable.apply(matrices, self.mask)
        return separable.apply(matrices, self.voxels * self.mask) / (share + 1e-4), share

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at `points` (..., 3), and whether they are valid."""
        indices = np.moveaxis(self.grid.to_indices(points), -1, 0).astype(np.float32)
        return LinearSampler(self.voxels)(indices), (
            LinearSampler(self.mask)(indices) > 0.9
        ) & self.grid.holds(points)


@dataclass(frozen=True)
class RigidFit:
    matrix: np.ndarray  # 4 x 4, from a point of the fixed image to the moving one
    correlation: float
    overlap: float  # of the smaller mask


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _turned(vector: np.ndarray, about: np.ndarray, to: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(vector).as_matrix()
    matrix[:3, 3] = to - matrix[:3, :3] @ about
    return matrix


def _axes_of_turning(grid: Grid) -> np.ndarray:
    return np.eye(3) if len(grid.axes) == 3 else np.cross(*grid.directions[grid.axes])[None]


def register_rigidly(fixed: Masked, moving: Masked) -> RigidFit:
    """Every shift is tried at turns of up to 36 degrees, and the best few are refined."""
    longest, finest = (fixed.grid.spacing * fixed.grid.shape).max(), 1.5 * voxel_size(fixed.grid)
    coarsest = longest / _SEARCH_VOXELS / (1 if len(fixed.grid.axes) == 3 else 2)
    levels = np.geomspace(max(coarsest, finest), _finest_level(fixed.grid), 3)
    pairs = [(fixed.contrast(mm), moving.contrast(mm)) for mm in levels]
    if not all(image.mask.any() for pair in pairs for image in pair):
        return RigidFit(np.eye(4), 0, 0)
    matrices = _searched(*pairs[0])
    for pair, kept in zip(pairs, (4, 2, 1)):
        fits = each(lambda matrix: _refined(*pair, matrix), matrices)  # noqa: B023
        fits.sort(key=lambda fit: -fit.correlation * (fit.overlap > _LEAST_OVERLAP) * fit.overlap**0.25)
        matrices = [fit.matrix for fit in fits[:kept]]
    # What only one image shows colours its contrast near the mask's edge, so the last steps use what both show.
    matrix = fits[0].matrix
    matrix = matrix @ _refined(*_in_common(fixed, moving, matrix, 0.8 * levels[-1]), np.eye(4)).matrix
    return RigidFit(matrix, likeness_under(matrix, fixed, moving), fits[0].overlap)


def likeness_under(matrix: np.ndarray, fixed: Masked, moving: Masked) -> float:
    """The correlation of the fine detail that both images show."""
    return _likeness(_in_common(fixed, moving, matrix, max(0.8 * _finest_level(fixed.grid), 3)))


def _finest_level(grid: Grid) -> float:
    return max(1.5 * voxel_size(grid), (grid.spacing * grid.shape).max() / 70)


def _in_common(fixed: Masked, moving: Masked, matrix: np.ndarray, mm: float) -> tuple[Masked, Masked]:
    values, valid = moving.at(moved(matrix, fixed.grid.points()))
    first, second = (Masked(voxels, valid & fixed.mask, fixed.grid) for voxels in (fixed.voxels, values))
    return first.contrast(mm), second.contrast(mm)


def _likeness(pair: tuple[Masked, Masked]) -> float:
    """A correlation in which every region counts alike, since any two livers have a diaphragm."""
    mask, grid = pair[0].mask, pair[0].grid
    even = [
        (image.voxels / np.sqrt(separable.blurred(image.voxels**2 * mask, grid, 6) + 1e-6))[mask]
        for image in pair
    ]
    return float(np.corrcoef(even)[0, 1]) if mask.sum() > 20 and np.ptp(even, axis=1).all() else 0


def _searched(fixed: Masked, moving: Masked) -> list[np.ndarray]:
    grid, axes = fixed.grid, _axes_of_turning(fixed.grid)
    size, points = [fft.next_fast_len(2 * n - 1, True) for n in grid.shape], grid.points()
    centres = [image.grid.points()[image.mask].mean(0) for image in (fixed, moving)]

    def spectra(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return fft.rfftn(np.array([mask, values * mask, values**2 * mask], np.float32), size, axes=(1, 2, 3))

    own = spectra(fixed.voxels, fixed.mask).conj()

    def best_shift(angles: tuple[float, ...]) -> tuple[float, np.ndarray]:
        matrix = _turned(np.array(angles) @ axes, *centres)
        values, valid = moving.at(moved(matrix, points))
        products = own[[0, 1, 2, 0]] * spectra(values, valid)[[0, 1, 0, 2]]
        count, both, first, second = fft.irfftn(products, size, axes=(1, 2, 3))
        overlap = count.clip(0) / max(min(fixed.mask.sum(), valid.sum()), 1)
        scores = both / np.sqrt((first * second).clip(1e-6)) * (overlap > _LEAST_OVERLAP) * np.sqrt(overlap)
        shift = (np.array(np.unravel_index(scores.argmax(), size)) + np.array(size) // 2) % size - np.array(
            size
        ) // 2
        matrix[:3, 3] += matrix[:3, :3] @ (shift @ grid.steps)
        return float(scores.max()), matrix

    found = each(best_shift, product(_ANGLES, repeat=len(axes)), "Registering views")
    return [matrix for _, matrix in sorted(found, key=lambda pair: -pair[0])[:_CANDIDATES]]


def _refined(fixed: Masked, moving: Masked, matrix: np.ndarray, steps: int = 25) -> RigidFit:
    """Gauss-Newton steps with the fixed image's slopes."""
    if fixed.mask.sum() < 20:
        return RigidFit(matrix, 0, 0)
    grid, every = fixed.grid, np.s_[:: int(fixed.mask.sum()) // _POINTS + 1]
    points, wanted = grid.points()[fixed.mask][every], fixed.voxels[fixed.mask][every]
    along = [
        np.gradient(fixed.voxels, grid.spacing[axis], axis=axis)[fixed.mask][every] for axis in grid.axes
    ]
    centre, directions, axes = points.mean(0), grid.directions[grid.axes], _axes_of_turning(grid)
    design = np.column_stack([*along, np.cross(points - centre, np.transpose(along) @ directions) @ axes.T])
    for _ in range(steps):
        found, valid = moving.at(moved(matrix, points))
        if valid.sum() < 20 or not found[valid].std() * wanted[valid].std():
            return RigidFit(matrix, 0, 0)
        misses = wanted - found * wanted[valid].std() / found[valid].std()
        weighted = design.T * valid / (1 + misses**2 / (4 * np.mean(misses[valid] ** 2) + 1e-20))
        step = np.linalg.lstsq(weighted @ design, weighted @ misses, rcond=None)[0]
        matrix = matrix @ _turned(step[len(along) :] @ axes, centre, centre + step[: len(along)] @ directions)
    sizes = [image.mask.sum() * image.grid.spacing[image.grid.axes].prod() for image in (fixed, moving)]
    return RigidFit(
        matrix,
        float(np.corrcoef(wanted[valid], found[valid])[0, 1]),
        float(valid.mean() * sizes[0] / min(sizes)),
    )
