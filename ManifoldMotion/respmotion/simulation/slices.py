"""A slice-by-slice scan of a subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.io.images import read_volume
from respmotion.io.limits import require_size
from respmotion.parallel import each
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation import breathing
from respmotion.simulation.anatomy import anatomy_of, generated_anatomy
from respmotion.simulation.subject import Subject
from respmotion.values import Grid, SlicePosition, SliceScan, Timing, Volume, VolumeSeries
from respmotion.values.arrays import as_type

THICKNESS = 8.0
_SLICE_SECONDS = 0.27
_DEEP = (1.7, 2.2, 1.7, 1)
_DOWN_AND_ACROSS = {
    "sagittal": ((0, 0, -1), (0, 1, 0)),
    "coronal": ((0, 0, -1), (1, 0, 0)),
    "axial": ((0, 1, 0), (1, 0, 0)),
}


@dataclass(frozen=True)
class SimulatedScan:
    subject: Subject
    scan: SliceScan
    states: np.ndarray  # (frame, mode)

    def truth(self, frames: Sequence[int], stack: int = 0) -> VolumeSeries:
        """Noise-free volumes at those instants, with the heart at rest."""
        grid = self.scan.stacks[stack].grid
        camera = self.subject.camera(grid, THICKNESS)
        return VolumeSeries(
            len(frames), lambda n: Volume(camera(self.states[frames[n]] * [1, 1, 1, 0]), grid)
        )

    def breath_hold(self, noise: float) -> SliceScan:
        """Every position once, at exhale."""
        rng, positions = np.random.default_rng(0), []
        for number, position in enumerate(self.scan.positions):
            clean = self.subject.camera(position.plane, THICKNESS)(np.zeros(len(breathing.MODES)))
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
    mixed = settings.orientation == "mixed"
    planes = _planes(subject, "sagittal" if mixed else settings.orientation, settings.positions, settings)
    planes += _planes(subject, "coronal", 1, settings) if mixed else []
    require_size((len(planes) * settings.samples, *planes[0].shape[1:]), "the simulated scan")
    visits = _visits(len(planes), settings)
    states, timing = _states(visits, settings, rng)

    if settings.deep_from is not None:
        states[settings.deep_from * len(planes) :] *= _DEEP

    def acquire(number: int) -> SlicePosition:
        camera, frames = subject.camera(planes[number], THICKNESS), np.flatnonzero(visits == number)
        clean = np.array([camera(state)[0] for state in states[frames]])
        images = subject.noisy(clean, settings.noise, np.random.default_rng([settings.seed, 2, number]))
        return SlicePosition(
            planes[number], as_type(images, np.int16), frames, int(number >= settings.positions)
        )

    positions = each(acquire, range(len(planes)), "Simulating")
    return SimulatedScan(subject, SliceScan(tuple(positions), timing, subject.anatomy.modality), states)


def _planes(subject: Subject, orientation: str, count: int, settings: SimulateSettings) -> list[Grid]:
    body, (down, across) = subject.anatomy, np.array(_DOWN_AND_ACROSS[orientation])
    extent = abs(body.grid.steps).T @ body.grid.shape
    normal = np.cross(across, down)
    gap = settings.gap or THICKNESS
    shape = np.array([count, *(round(extent @ abs(axis) / settings.pixel) for axis in (down, across))])
    steps = np.array([normal * gap, down * settings.pixel, across * settings.pixel])
    # A narrow stack is centred on the right dome, where a radiographer would put it.
    room = max(0.0, body.radii @ abs(normal) * 0.7 - count * gap / 2)
    centre = body.grid.centre + normal * np.clip((body.dome - body.grid.centre) @ normal, -room, room)
    stack = Grid(tuple(shape), centre - (shape - 1) / 2 @ steps, steps)
    return [stack.plane(k) for k in range(count)]


def _visits(count: int, settings: SimulateSettings) -> np.ndarray:
    """The position of each frame. Interleaving steps by the square root of their number (thesis 5.2.1)."""
    if settings.order == "sequential":
        return np.arange(count).repeat(settings.samples)
    return np.tile(np.argsort(np.arange(count) % round(count**0.5), kind="stable"), settings.samples)


def _states(
    visits: np.ndarray, settings: SimulateSettings, rng: np.random.Generator
) -> tuple[np.ndarray, Timing]:
    if settings.scheme == "continuous":
        beats = breathing.HEARTBEAT * np.exp(rng.normal(0, 0.05, len(visits)))
        times = np.cumsum(beats) - beats[0] if settings.gated else _SLICE_SECONDS * np.arange(len(visits))
        states = breathing.breathing(times, rng) * [1, 1, 1, not settings.gated]
        return states, Timing("per-slice", "simulation", times)
    draw = breathing.shared_states if settings.scheme == "type1" else breathing.drawn_states
    states = np.empty((len(visits), len(breathing.MODES)))
    states[np.argsort(visits, kind="stable")] = np.vstack(draw((visits.max() + 1, settings.samples), rng))  # type: ignore[call-overload]
    return states, Timing("none", "simulation")
