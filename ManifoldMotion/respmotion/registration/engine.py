from collections.abc import Sequence

import numpy as np

from respmotion.errors import InputError
from respmotion.progress import track
from respmotion.registration.batches import in_batches
from respmotion.registration.folding import unfolded
from respmotion.registration.jumps import borrow_from_neighbours, prefer_small_motion
from respmotion.registration.level import Level, Problem
from respmotion.registration.masks import signed_distance
from respmotion.registration.pyramid import Images, flat, level_spacings
from respmotion.settings.register import EngineSettings
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries

_JUMP_LEVELS_MM = (2.5, 6.5)


class Registrar:
    """A fixed image, prepared once for any number of moving ones. Threads may share it."""

    def __init__(self, fixed: Images, settings: EngineSettings | None = None) -> None:
        settings = settings or EngineSettings()
        if len(fixed.grid.axes) < 2:
            raise InputError("an image needs at least two dimensions to be registered")
        self.grid, self._count, fixed = fixed.grid, len(fixed.voxels), fixed.normalised()
        self.levels = [
            Level(fixed, mm, settings.smoothness) for mm in level_spacings(self.grid, settings.resolution)
        ]

    def __call__(
        self,
        moving: Images,
        starts: Sequence[DisplacementField] = (),
        coarsest: float = np.inf,
        effort: float = 1,
        jumps: bool = True,
        unfold: bool = True,
    ) -> list[DisplacementField]:
        """A field for each pair; either side may be one image. Good `starts` need no level above `coarsest` mm."""
        _require_overlap(self.grid, moving.grid)
        moving, pairs = moving.normalised(), max(len(moving.voxels), self._count)
        fields = list(starts) or [DisplacementField.zero(self.levels[0].nodes)] * pairs
        levels = [level for level in self.levels if level.mm <= coarsest] or self.levels[-1:]
        retried = min(levels, key=lambda level: abs(level.mm - 6.5)) if jumps else None
        for level in track(levels, "Registering" if jumps else ""):
            problem, nodes = Problem(level, moving), nodes_of(fields, level.nodes)
            if jumps and _JUMP_LEVELS_MM[0] < level.mm < _JUMP_LEVELS_MM[1] and level is not retried:
                nodes = borrow_from_neighbours(problem, nodes)
            nodes = problem.solved(nodes, round(effort * np.interp(level.mm, [2, 4], [12, 22])))
            if level is retried:
                nodes = prefer_small_motion(problem, nodes)
                if level is levels[-1]:
                    nodes = problem.solved(nodes, round(12 * effort))
            fields = fields_of(nodes, level.nodes)
        return without_folds(fields) if unfold else fields

    def where_evident(
        self, moving: Images, plain: DisplacementField, free: DisplacementField, gain: float
    ) -> DisplacementField:
        """`plain`, but `free` wherever that lowers the local cost by clearly more than the share `gain`."""
        problem = Problem(self.levels[-1], moving.normalised())
        grid = problem.level.nodes
        nodes = [nodes_of([field], grid) for field in (plain, free)]
        before, after = map(problem.local_costs, nodes)
        share = ((before - after) / (gain * after + 1e-6) - 0.5).clip(0, 1)
        return fields_of(nodes[0] + share * (nodes[1] - nodes[0]), grid)[0]


def nodes_of(fields: Sequence[DisplacementField], grid: Grid) -> np.ndarray:
    along_axes = np.linalg.inv(grid.directions).T[grid.axes].astype(np.float32)
    return flat(np.tensordot(along_axes, np.stack([field.on(grid).vectors for field in fields], 1), 1), grid)


def fields_of(nodes: np.ndarray, grid: Grid) -> list[DisplacementField]:
    vectors = np.tensordot(grid.directions[grid.axes].T.astype(np.float32), nodes, 1)
    return [DisplacementField(one.reshape(3, *grid.shape), grid) for one in vectors.swapaxes(0, 1)]


def without_folds(fields: Sequence[DisplacementField]) -> list[DisplacementField]:
    grid = fields[0].grid
    return fields_of(unfolded(nodes_of(fields, grid), grid.spacing[grid.axes]), grid)


def _require_overlap(fixed: Grid, moving: Grid) -> None:
    if len(fixed.axes) != len(moving.axes):
        raise InputError("a slice cannot be registered to a volume")
    indices = fixed.coarsened((fixed.spacing * fixed.shape) / 16).indices_in(moving)
    if len(moving.axes) == 2:
        across = ({0, 1, 2} - set(moving.axes)).pop()
        if np.ptp(indices[across]) * moving.spacing[across] > 1:
            raise InputError("slices must be parallel to be registered")
    if not np.all(
        [abs(indices[a] - (moving.shape[a] - 1) / 2) <= moving.shape[a] / 2 for a in moving.axes], 0
    ).any():
        raise InputError("the images do not overlap in space")


def register(
    fixed: Volume,
    moving: Volume,
    settings: EngineSettings | None = None,
    *,
    masks: tuple[Volume, Volume] | None = None,
    start: DisplacementField | None = None,
    unfold: bool = True,
) -> DisplacementField:
    """The field from `fixed` to `moving`. `masks` outline the same organs in each."""
    if np.ptp(fixed.voxels) == 0 or np.ptp(moving.voxels) == 0:
        raise InputError("an image is blank, so there is nothing to register")
    pair = [
        Images.of(v, signed_distance(m, v.grid) if m else None)
        for v, m in zip((fixed, moving), masks or (None, None))
    ]
    return Registrar(pair[0], settings)(pair[1], [start] if start else [], unfold=unfold)[0]


def register_many(
    fixed: Volume, moving: Sequence[Volume], settings: EngineSettings | None = None
) -> list[DisplacementField]:
    registrar = Registrar(Images.of(fixed), settings)
    return in_batches(
        lambda images, _: registrar(images), VolumeSeries(len(moving), moving.__getitem__), "Registering"
    )
