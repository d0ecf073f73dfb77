"""The isotropic grid of the volume, and one of the same voxels for each stack."""

from itertools import product

import numpy as np

from respmotion.breathhold.slices.placing import HeldState
from respmotion.errors import InputError
from respmotion.values import Grid, SliceScan
from respmotion.values.stack import Stack

MOST_VOXELS = 6e6  # of all lattices together, at about 180 bytes each
_USUAL_VOXEL_MM = 2.0  # a quarter of a usual slice; smaller pixels are kept, and larger ones at most halved
_OBLIQUE_COST = 1.5  # for the matrix that interpolates a lattice whose axes are not the volume's


def lattices_for(
    scan: SliceScan, held: HeldState, usable: np.ndarray, voxel_mm: float | None
) -> tuple[Grid, dict[int, Grid]]:
    """The volume's grid, and by stack number the lattice of each stack that meets it. The first's is the grid."""
    reaches = {}
    for number, stack in list(enumerate(scan.stacks))[1:]:
        frames = np.flatnonzero(usable & np.isin(scan.position_of, stack.members))
        reaches[number] = held.reach(frames, stack.grid.normal) + thickness_of(scan, stack)
    pixel = scan.stacks[0].grid.spacing[1:].min()
    size = voxel_mm or float(np.clip(_USUAL_VOXEL_MM, pixel / 2, pixel))
    while True:
        grid = _volume_grid(scan, size)
        others = {n: _stack_lattice(scan.stacks[n], grid, reach) for n, reach in reaches.items()}
        lattices = {0: grid} | {n: lattice for n, lattice in others.items() if lattice}
        if sum(_cost(lattice, grid) for lattice in lattices.values()) <= MOST_VOXELS:
            break
        size = float(np.ceil(10.1 * size) / 10)
    if voxel_mm and size > voxel_mm:
        raise InputError(
            f"--voxel: {voxel_mm:g} mm is past the limit of {MOST_VOXELS / 1e6:.0f} million voxels; "
            f"this scan allows {size:g} mm"
        )
    return grid, lattices


def _cost(lattice: Grid, grid: Grid) -> float:
    aligned = np.allclose(abs(lattice.directions @ grid.directions.T).max(1), 1)
    return float(np.prod(lattice.shape)) * (1 if aligned else _OBLIQUE_COST)


def thickness_of(scan: SliceScan, stack: Stack) -> float:
    return float(np.median([scan.positions[p].plane.spacing[0] for p in stack.members]))


def _volume_grid(scan: SliceScan, voxel_mm: float) -> Grid:
    """In the first stack's axes, over its pixels, and from half a slice before its first to half after its last."""
    stack = scan.stacks[0]
    axes = _axes_of(stack.grid)
    places = (_corners(stack.grid) - stack.grid.origin) @ axes.T
    overhang = np.array([thickness_of(scan, stack) / 2, 0, 0])
    return _spanning(stack.grid, axes, places.min(0) - overhang, places.max(0) + overhang, voxel_mm)


def _stack_lattice(stack: Stack, grid: Grid, reach_mm: float) -> Grid | None:
    """In the stack's axes, over the part of `grid` within `reach_mm` of it; None if there is no such part.

    Its voxels coincide with the grid's if the axes are the same in another order.
    """
    axes = _axes_of(stack.grid)
    own, whole = ((_corners(one) - grid.origin) @ axes.T for one in (stack.grid, grid))
    low, high = (
        np.maximum(own.min(0) - reach_mm, whole.min(0)),
        np.minimum(own.max(0) + reach_mm, whole.max(0)),
    )
    size = float(grid.spacing[0])
    return _spanning(grid, axes, low, high, size) if (high - low >= size).all() else None


def _axes_of(grid: Grid) -> np.ndarray:
    """Orthonormal rows: along the normal, in the direction of the stack; down; and across."""
    normal, down = grid.normal * np.sign(grid.normal @ grid.steps[0]), grid.directions[1]
    across = np.cross(down, normal)
    return np.array([normal, down, across * np.sign(across @ grid.steps[2])])


def _corners(grid: Grid) -> np.ndarray:
    return grid.to_points(list(product(*((0, n - 1) for n in grid.shape))))


def _spanning(anchor: Grid, axes: np.ndarray, low: np.ndarray, high: np.ndarray, size: float) -> Grid:
    """From `low` to `high` mm along the axes, in whole voxels from the anchor's origin."""
    first, last = np.floor(low / size + 1e-3), np.ceil(high / size - 1e-3)
    return Grid(tuple(last - first + 1), anchor.origin + size * first @ axes, size * axes, anchor.oriented)
