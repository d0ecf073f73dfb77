"""From a slice-by-slice scan and its motion to one volume."""

from dataclasses import dataclass

import numpy as np

from respmotion.breathhold.slices.columns import Columns
from respmotion.breathhold.slices.lattices import lattices_for, thickness_of
from respmotion.breathhold.slices.pixels import Pixels
from respmotion.breathhold.slices.placing import HeldState, Placed, placed
from respmotion.breathhold.slices.solver import Solver
from respmotion.errors import InputError
from respmotion.parallel import stream
from respmotion.values import SliceScan, Volume, separable
from respmotion.values.motion import MotionModel

_MOST_PIXELS = 60e6  # of all slices that are used: the time grows with them, and the quality hardly does
_FEWEST_SLICES = 20  # of a position, however large they are
_BATCH_PIXELS = 5e5
_TESTED_ONE_IN = 10  # a position must have that many usable slices to spare one for the test
_TEST_BLUR_MM = 2.5  # takes most noise out of the test, and leaves misplaced edges in
_MEDIAN_OF_CHI_SQUARED = 0.455  # of z^2 for a standard normal z


@dataclass(frozen=True)
class SharpVolume:
    volume: Volume  # isotropic, in the first stack's axes and the scan's units
    uncertainty: Volume  # standard error of each voxel
    weights: np.ndarray  # (frame,): sum to one; zero for a slice that was not used
    unseen: float  # the share of the volume that lies in no slice
    unexplained: float | None  # the share of what breathing changes in held-out slices that is not predicted


def hold_slices(
    scan: SliceScan,
    motion: MotionModel,
    state: np.ndarray,
    usable: np.ndarray,
    voxel_mm: float | None = None,
) -> SharpVolume:
    """The regularised least-squares volume of all slices, seen through their motion and their thickness.

    Breathing carries tissue through the slices, so they sample it at many depths, and so does a second orientation.

    scan: of an even brightness
    motion: not forward, with weights for each frame of `scan`
    state: the weights to hold, (mode,)
    usable: (frame,) of bool
    voxel_mm: by default about 2 mm or the first stack's finer pixels, or as much more as the size limit asks for
    """
    if motion.forward or not len(motion) == len(usable) == len(scan):
        raise InputError("the motion must lead from each slice of the scan to its reference")
    if not usable[np.isin(scan.position_of, scan.stacks[0].members)].any():
        raise InputError("no slice of the first stack is reliable enough to be used")
    held, pixels = HeldState(motion, state), Pixels(scan)
    grid, lattices = lattices_for(scan, held, usable, voxel_mm)
    stacks = {
        n: Columns(lattice, thickness_of(scan, scan.stacks[n]), grid) for n, lattice in lattices.items()
    }
    columns_of = {int(p): columns for n, columns in stacks.items() for p in scan.stacks[n].members}
    areas = {p: np.prod(columns.lattice.shape[1:]) for p, columns in columns_of.items()}
    allowed = max(int(_MOST_PIXELS / sum(areas.values())), _FEWEST_SLICES)
    fitted, tested, rng = [], [], np.random.default_rng(0)
    for p, area in areas.items():
        frames = scan.positions[p].frames
        frames = _chosen(frames[usable[frames]], held, allowed)
        if len(frames) >= _TESTED_ONE_IN:
            tested.append(test := rng.choice(frames, 1))
            frames = frames[frames != test]
        for half in (0, 1):
            size = max(int(_BATCH_PIXELS / area), 1)
            fitted += [(half, frames[half::2][n : n + size]) for n in range(0, len(frames[half::2]), size)]

    def place(frames: np.ndarray, images: np.ndarray) -> tuple[Columns, Placed]:
        p = scan.position_of[frames[0]]
        return columns_of[p], placed(images, scan.positions[p].plane, frames, held, columns_of[p].lattice)

    def summed(batch: tuple[int, np.ndarray]) -> tuple[Columns, slice, np.ndarray, np.ndarray]:
        columns, slices = place(batch[1], pixels.images(batch[1]))
        return columns, *columns.summed(slices), slices.weights.mean((1, 2))

    weights = np.zeros(len(scan))

    def add(batches: list[tuple[int, np.ndarray]], stage: str = "") -> None:
        for (half, frames), (columns, depths, sums, shares) in zip(batches, stream(summed, batches, stage)):
            columns.sums[half, :, depths] += sums
            weights[frames] = shares

    add(fitted, "Placing slices")
    solver = Solver(list(stacks.values()), grid)
    solver.improve(2)
    shown = {columns: columns.shown(solver.voxels) for columns in stacks.values()}

    def misses(frame: np.ndarray) -> np.ndarray:
        """Of the volume, and of the position's mean image: (2, pixel)."""
        columns, pair = place(frame.repeat(2), np.array([pixels.images(frame)[0], pixels.usual(frame[0])]))
        predicted, known = (array[0] for array in columns.predicted(shown[columns], pair))
        errors = known * (np.array([predicted, pair.values[1]]) - pair.values[0])
        return separable.blurred(errors[:, None], columns.lattice.plane(0), _TEST_BLUR_MM)[:, 0, known]

    unexplained = _unexplained(np.hstack(list(stream(misses, tested)))) if tested else None
    add([(n % 2, frame) for n, frame in enumerate(tested)])
    solver.improve(2, last=True)
    volume = Volume(pixels.in_units(solver.voxels), grid)
    uncertainty = Volume(solver.standard_error() * np.float32(pixels.contrast), grid)
    return SharpVolume(volume, uncertainty, weights / weights.sum(), float(solver.unseen.mean()), unexplained)


def _chosen(frames: np.ndarray, held: HeldState, allowed: int) -> np.ndarray:
    """Nearest to the held state first. Of too many: the nearest, and as many again from all other states."""
    ranked = frames[np.argsort(held.distances[frames], kind="stable")]
    if len(ranked) <= allowed:
        return ranked
    near = allowed // 2
    return ranked[[*range(near), *np.linspace(near, len(ranked) - 1, allowed - near).astype(int)]]


def _unexplained(misses: np.ndarray) -> float | None:
    """The squared error with motion over that without, both less noise. None if little but noise changes.

    misses: with motion and without, (2, pixel). Most pixels lie in even tissue, so the median shows the noise.
    """
    if not misses.size:
        return None
    with_motion, without = (misses**2).mean(1)
    noise = np.median(misses**2, axis=1).min() / _MEDIAN_OF_CHI_SQUARED
    return float(max(with_motion - noise, 0) / (without - noise)) if without > 1.5 * noise else None
