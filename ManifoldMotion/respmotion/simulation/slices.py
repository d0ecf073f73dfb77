"""A slice-by-slice scan of a subject."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from respmotion.errors import InputError
from respmotion.io.images import read_volume
from respmotion.io.limits import require_size
from respmotion.parallel import each
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import breathing
from respmotion.simulation.anatomy import anatomy_of, generated_anatomy
from respmotion.simulation.course import Course, course_of
from respmotion.simulation.subject import Subject
from respmotion.values import Grid, SlicePosition, SliceScan, Timing, Volume, VolumeSeries
from respmotion.values.arrays import as_type
from respmotion.values.motion import MotionModel

THICKNESS = SimulateSettings.thickness
_DOWN_AND_ACROSS = {
    "sagittal": ((0, 0, -1), (0, 1, 0)),
    "coronal": ((0, 0, -1), (1, 0, 0)),
    "axial": ((0, 1, 0), (1, 0, 0)),
}


@dataclass(frozen=True)
class SimulatedScan:
    """A scan and its truth. True volumes have no noise, a heart at rest, and the settled brightness."""

    subject: Subject
    scan: SliceScan
    states: np.ndarray  # (frame, mode) for `breathing.MODES`
    course: Course | None = None  # None for breathing alone

    @property
    def full_states(self) -> np.ndarray:
        """What the subject's camera takes for each frame."""
        return self.states if self.course is None else self.course.full_states

    def path(self, exhale_point: np.ndarray | None = None) -> np.ndarray:
        """Where a point of the anatomy, by default the lesion's centre, is in every frame: (frame, 3), LPS mm."""
        if exhale_point is None:
            return self.subject.trajectory(self.subject.anatomy.lesion, self.full_states)
        in_wall = self.subject.in_cavity(exhale_point[None])[0] < 0.5
        return self.subject.trajectory(exhale_point, self.full_states, in_wall)

    def truth(self, frames: Sequence[int], stack: int = 0) -> VolumeSeries:
        """Those instants, as that stack's slices would show them."""
        chosen = self.scan.stacks[stack]
        return self.truth_on(chosen.grid, frames, _thickness(self.scan.positions[chosen.members[0]].plane))

    def truth_on(self, grid: Grid, frames: Sequence[int], thickness: float = 0) -> VolumeSeries:
        """Those instants on any grid, averaged over `thickness` mm along its normal."""
        camera, states = self.subject.camera(grid, thickness), self.full_states.copy()
        states[:, breathing.MODES.index("heart")] = 0
        return VolumeSeries(len(frames), lambda n: Volume(camera(states[frames[n]]), grid))

    def motion(self, nodes: Grid) -> MotionModel:
        """The true motion at `nodes`, without the heartbeat. Between nodes it blurs the sliding at the wall."""
        points, departing = nodes.points(), self.full_states.shape[1] > len(breathing.MODES)
        wall, organs = self.subject.modes(points, departing)
        modes = wall + self.subject.in_cavity(points)[..., None] * (organs - wall)
        if departing:
            # This reads the other modes at x in place of x - shift, which is right to first order.
            modes = np.concatenate(
                [modes, np.broadcast_to(-np.eye(3)[:, None, None, None], (3, *points.shape))]
            )
        kept = self.full_states.any(0) & (np.arange(len(modes)) != breathing.MODES.index("heart"))
        vectors = np.moveaxis(modes[kept], -1, 1).astype(np.float32)
        return MotionModel(nodes, vectors, self.full_states[:, kept], forward=False)

    def breath_hold(self, noise: float) -> SliceScan:
        """Every position once, at exhale."""
        rng, positions = np.random.default_rng(0), []
        for number, position in enumerate(self.scan.positions):
            clean = self.subject.camera(position.plane, _thickness(position.plane))(
                np.zeros(len(breathing.MODES))
            )
            images = as_type(self.subject.noisy(clean, noise, rng), np.int16)
            positions.append(SlicePosition(position.plane, images, np.array([number]), position.stack))
        return SliceScan(tuple(positions), Timing("none", "simulation"), self.scan.modality)


def make_subject(settings: SimulateSettings) -> Subject:
    if settings.anatomy is None:
        anatomy = generated_anatomy(
            np.random.default_rng([settings.seed, 0]), settings.lesion, settings.modality
        )
        return Subject(anatomy, settings.amplitude)
    volume = read_volume(settings.anatomy)
    if min(volume.grid.shape) < 4 or np.ptp(volume.voxels) == 0 or abs(volume.voxels).max() > 25000:
        raise InputError(
            f"{settings.anatomy}: needs to be a volume with contrast, and values that fit 16 bits"
        )
    return Subject(anatomy_of(volume, settings.lesion), settings.amplitude)


def simulate_scan(settings: SimulateSettings, subject: Subject | None = None) -> SimulatedScan:
    subject, rng = subject or make_subject(settings), np.random.default_rng([settings.seed, 1])
    if settings.prone:
        subject = replace(subject, prone=True)
    mixed = settings.orientation == "mixed"
    planes = _planes(subject, "sagittal" if mixed else settings.orientation, settings.positions, settings)
    planes += _planes(subject, "coronal", 1, settings) if mixed else []
    require_size((len(planes) * settings.samples, *planes[0].shape[1:]), "the simulated scan")
    visits = _visits(len(planes), settings)
    course = course_of(visits, settings, rng)
    states = course.full_states

    def acquire(number: int) -> SlicePosition:
        camera, frames = subject.camera(planes[number], settings.thickness), np.flatnonzero(visits == number)
        clean = np.array([camera(state)[0] for state in states[frames]])
        clean *= course.gains[frames, None, None]
        images = subject.noisy(clean, settings.noise, np.random.default_rng([settings.seed, 2, number]))
        return SlicePosition(
            planes[number], as_type(images, np.int16), frames, int(number >= settings.positions)
        )

    positions = each(acquire, range(len(planes)), "Simulating")
    scan = SliceScan(tuple(positions), course.timing, subject.anatomy.modality)
    return SimulatedScan(subject, scan, course.states, course)


def _thickness(plane: Grid) -> float:
    return float(plane.spacing[0])


def _planes(subject: Subject, orientation: str, count: int, settings: SimulateSettings) -> list[Grid]:
    body, (down, across) = subject.anatomy, np.array(_DOWN_AND_ACROSS[orientation])
    extent = abs(body.grid.steps).T @ body.grid.shape
    normal = np.cross(across, down)
    gap = settings.gap or settings.thickness
    shape = np.array([count, *(round(extent @ abs(axis) / settings.pixel) for axis in (down, across))])
    steps = np.array([normal * gap, down * settings.pixel, across * settings.pixel])
    # A narrow stack is centred on the right dome, where a radiographer would put it.
    room = max(0.0, body.radii @ abs(normal) * 0.7 - count * gap / 2)
    centre = body.grid.centre + normal * np.clip((body.dome - body.grid.centre) @ normal, -room, room)
    stack = Grid(tuple(shape), centre - (shape - 1) / 2 @ steps, steps)
    slab = np.vstack([normal * settings.thickness, steps[1:]])
    return [replace(stack.plane(k), steps=slab) for k in range(count)]


def _visits(count: int, settings: SimulateSettings) -> np.ndarray:
    """The position of each frame. Interleaving steps by the square root of their number (thesis 5.2.1)."""
    if settings.order == "sequential":
        return np.arange(count).repeat(settings.samples)
    return np.tile(np.argsort(np.arange(count) % round(count**0.5), kind="stable"), settings.samples)
