"""A body at exhale, in two layers: the wall, and the organs that slide along it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from respmotion.values import Grid, Volume

_VOXEL = 2.0
_SHAPE = (150, 120, 170)

# Intensities of a balanced gradient echo, and CT numbers.
_TISSUES = {
    "air": (0, -1000),
    "fat": (820, -100),
    "muscle": (300, 45),
    "bone": (110, 650),
    "disc": (520, 90),
    "lung": (45, -820),
    "lung vessel": (520, 20),
    "blood": (900, 170),
    "myocardium": (340, 70),
    "mediastinum": (560, -50),
    "liver": (370, 95),
    "spleen": (500, 105),
    "kidney": (610, 160),
    "bowel": (330, 20),
    "lesion": (620, 40),
}


@dataclass(frozen=True, eq=False)
class Anatomy:
    grid: Grid
    wall: np.ndarray
    organs: np.ndarray  # continued past the cavity, for what slides into view
    cavity: np.ndarray  # 1 inside the wall
    dome: np.ndarray  # top of the right diaphragm
    centre: np.ndarray  # of the trunk, level with the dome
    radii: np.ndarray  # half the trunk's width and depth, and the lung's height
    heart: np.ndarray
    lesion: np.ndarray
    modality: str


def _soft(depth: np.ndarray) -> np.ndarray:
    """The share of a voxel that is inside, from its depth in mm."""
    return (depth / _VOXEL + 0.5).clip(0, 1).astype(np.float32)


class _Canvas:
    def __init__(self, modality: str, rng: np.random.Generator) -> None:
        self.rng, self.column = rng, int(modality == "CT")
        self.grid = Grid.axial(_SHAPE, _VOXEL, -(np.array(_SHAPE[::-1]) - 1) * _VOXEL / 2)
        axes = [(np.arange(n, dtype=np.float32) - (n - 1) / 2) * _VOXEL for n in _SHAPE]
        self.z, self.y, self.x = np.meshgrid(*axes, indexing="ij", sparse=True)

    def filled(self, tissue: str) -> np.ndarray:
        return np.full(_SHAPE, _TISSUES[tissue][self.column], np.float32)

    def paint(self, layer: np.ndarray, share: np.ndarray, tissue: str) -> None:
        layer += share * (_TISSUES[tissue][self.column] - layer)

    def ellipsoid(self, centre: tuple[float, ...] | np.ndarray, radii: tuple[float, ...]) -> np.ndarray:
        terms = [((axis - float(c)) / r) ** 2 for axis, c, r in zip((self.x, self.y, self.z), centre, radii)]
        return (1 - np.sqrt(terms[0] + terms[1] + terms[2])) * min(radii)

    def texture(self, size: float) -> np.ndarray:
        coarse = self.rng.normal(size=[int(n * _VOXEL / size) + 2 for n in _SHAPE]).astype(np.float32)
        for axis, n in enumerate(_SHAPE):
            weights = ndimage.zoom(np.eye(coarse.shape[axis], dtype=np.float32), (n / coarse.shape[axis], 1))
            coarse = np.moveaxis(np.tensordot(weights, coarse, (1, axis)), 0, axis)
        return coarse

    def tree(
        self, root: tuple[float, ...], headings: list[tuple[float, float, float]], length: float
    ) -> np.ndarray:
        """Branching vessels, as the share of each voxel that they fill."""
        share = np.zeros(_SHAPE, np.float32)
        branches = [(np.array(root, float), np.array(heading, float), length, 4.2) for heading in headings]
        while branches:
            start, heading, reach, radius = branches.pop()
            heading = heading / np.linalg.norm(heading)
            ends = self.grid.to_indices([start, start + reach * heading])
            low, high = (ends.min(0) - 4).clip(0).astype(int), (ends.max(0) + 5).clip(0).astype(int)
            box = tuple(map(slice, low, high))
            offsets = self.grid.to_points(np.moveaxis(np.indices(share[box].shape), 0, -1) + low) - start
            along = (offsets @ heading).clip(0, reach)[..., None]
            share[box] = np.maximum(
                share[box], _soft(radius - np.linalg.norm(offsets - along * heading, axis=-1))
            )
            if radius > 1.0:
                bend = self.rng.normal(0, 0.45, 3)
                tip = start + reach * heading
                branches += [(tip, heading + side * bend, reach * 0.8, radius * 0.76) for side in (1, -1)]
        return share


def generated_anatomy(rng: np.random.Generator, lesion_mm: float, modality: str = "MR") -> Anatomy:
    canvas = _Canvas(modality, rng)
    width, depth = rng.uniform(145, 162), rng.uniform(98, 110)
    dome = np.array([-0.45 * width, -8.0, rng.uniform(-15, 5)])
    heart, lesion = np.array([22.0, -32.0, dome[2] + 16]), dome + np.array([-6, 8, 10 + lesion_mm / 2])
    wall, cavity = _wall(canvas, width, depth)
    organs = _organs(canvas, dome, heart)
    if lesion_mm:
        canvas.paint(organs, _soft(canvas.ellipsoid(lesion, (lesion_mm / 2,) * 3)), "lesion")
    centre, radii = np.array([0, 0, dome[2]]), np.array([width, depth, 140 - dome[2]])
    return Anatomy(canvas.grid, wall, organs, cavity, dome, centre, radii, heart, lesion, modality)


def _wall(canvas: _Canvas, width: float, depth: float) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = canvas.x, canvas.y, canvas.z
    radius = (abs(x / width) ** 2.6 + abs(y / depth) ** 2.6) ** (1 / 2.6)
    under_skin = (1 - radius) * depth + 1.5 * np.cos(z / 45)
    inside = under_skin - 20 - 62 * ((z - 20).clip(0) / 120) ** 3
    spine = np.hypot(x, y - (depth - 46))
    wall = canvas.filled("air")
    canvas.paint(wall, _soft(under_skin), "fat")
    canvas.paint(wall, _soft(under_skin - 7 + canvas.texture(30)), "muscle")
    # Ribs fall towards the front, and end above the belly.
    height = z - 0.3 * y
    to_rib = np.hypot(((height % 27) - 13.5) * 0.62, inside + 5)
    canvas.paint(wall, _soft(3.8 - to_rib) * _soft(height + 95 - (60 - abs(x)).clip(0) * (y < 0)), "bone")
    canvas.paint(wall, _soft(17 - spine), "bone")
    canvas.paint(wall, _soft(16 - spine) * _soft(2.5 - abs(z % 27 - 13.5)), "disc")
    canvas.paint(wall, _soft(6 - np.hypot(x, y - (depth - 22))), "blood")
    behind_spine = np.hypot(x, (depth - 46 - y).clip(0)) - 20
    return wall, _soft(np.minimum(inside, behind_spine))


def _organs(canvas: _Canvas, dome: np.ndarray, heart: np.ndarray) -> np.ndarray:
    x, y, z = canvas.x, canvas.y, canvas.z
    right, top = float(dome[0]), float(dome[2])
    sag = ((y + 8) / np.where(y > -8, 13, 18)) ** 2
    domes = np.minimum(((x - right) / 11) ** 2, 12 + ((x + right) / 11) ** 2)
    diaphragm = top - sag - np.where(abs(x) < -right, 24 * np.tanh(domes / 24), domes)
    below = diaphragm - z
    organs = canvas.filled("fat")
    folds = canvas.texture(16)
    canvas.paint(organs, _soft(10 * (abs(folds) - 0.3)), "bowel")
    for side in (-1, 1):
        kidney = canvas.ellipsoid((side * 62, 42, top - 118 + 6 * side), (27, 24, 48))
        canvas.paint(organs, _soft(kidney + 4), "fat")
        canvas.paint(organs, _soft(kidney) * _soft(13 - kidney + 3 * folds), "kidney")
    canvas.paint(organs, _soft(canvas.ellipsoid((95, 35, top - 45), (42, 52, 55))), "spleen")
    liver = _soft(canvas.ellipsoid((-75, -8, top - 15), (125, 125, 125)) - (0.3 * y + 0.25 * x + 25).clip(0))
    canvas.paint(organs, liver, "liver")
    veins = canvas.tree(
        (-28, 5, top - 48), [(-1, 0.5, 0.2), (-1, -0.6, 0.1), (-0.7, 0, -0.8), (0.3, -1, 0.2)], 30
    )
    canvas.paint(organs, veins * liver, "blood")
    canvas.paint(organs, _soft(3 - below), "muscle")
    chest = _soft(-below)
    canvas.paint(organs, chest, "lung")
    for side in (-1, 1):
        headings = [
            (side * 0.6, 0.1, 1),
            (side, -0.7, 0),
            (side, 0.3, -0.6),
            (side * 0.5, 1, -0.5),
            (side, 0.6, 0.4),
        ]
        canvas.paint(organs, canvas.tree((side * 24, 5, top + 62), headings, 30) * chest, "lung vessel")
    canvas.paint(organs, _soft(20 + 3 * canvas.texture(35) - abs(x)) * chest, "mediastinum")
    outer = canvas.ellipsoid(heart, (56, 44, 46))
    canvas.paint(organs, _soft(outer) * chest, "myocardium")
    canvas.paint(
        organs,
        _soft(outer - 9) * _soft(abs(x - heart[0] + 0.6 * (y - heart[1])) - 5) * _soft(-below - 7),
        "blood",
    )
    canvas.paint(organs, _soft(11 - np.hypot(x - 16, y - 28) + 0 * z), "blood")
    return organs + 12 * canvas.texture(7)


def anatomy_of(volume: Volume, lesion_mm: float) -> Anatomy:
    """The user's volume. Its diaphragm is taken to lie at its middle, and its wall to be 20 mm thick."""
    grid, voxels = volume.grid, volume.voxels.astype(np.float32)
    low, high = np.percentile(voxels, [1, 99])
    body = ndimage.gaussian_filter(voxels, 4 / grid.spacing) > low + 0.12 * (high - low)
    upright = int(abs(grid.directions[:, 2]).argmax())
    across = np.ones((3, 3, 3), bool) & (np.indices((3, 3, 3))[upright] == 1)
    body = ndimage.binary_fill_holes(body, across) if body.any() else ~body
    points = grid.points()
    centre, radii = points[body].mean(0), np.ptp(points[body], axis=0).clip(10) / 2
    cavity = _soft(ndimage.distance_transform_edt(body, grid.spacing) - 20)
    dome = centre - [0.45 * radii[0], 0, 0]
    lesion = dome + np.array([0, 0, 10 + lesion_mm / 2])
    share = _soft(lesion_mm / 2 - np.linalg.norm(points - lesion, axis=-1)) * bool(lesion_mm)
    organs = (voxels + share * (high - voxels)).astype(np.float32)
    heart = centre + np.array([22, -0.3 * radii[1], 28])
    return Anatomy(
        grid, voxels, organs, cavity, dome, centre, radii, heart, lesion, "CT" if low < -500 else "MR"
    )
