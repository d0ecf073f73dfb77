"""Views of the liver from a probe that is moved between them, each in breathing of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from respmotion.io.limits import require_size
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.anatomy import Anatomy
from respmotion.simulation.breathing import breathing
from respmotion.simulation.subject import Subject
from respmotion.values import Grid, Volume, VolumeSeries, separable
from respmotion.values.sampling import LinearSampler

_FRAMES_A_SECOND = 14
_HOLD_S = 2.0
_DEPTH_MM, _HALF_ANGLE = 160.0, np.radians(36)
_ATTENUATION_MM = 220.0
# The phantom's MR values, and how strongly that tissue echoes: lung, diaphragm, liver, fat, blood.
_ECHOES = (60, 250, 310, 345, 400, 600, 820, 880), (12, 210, 200, 75, 105, 110, 150, 15)


@dataclass(frozen=True)
class SimulatedView:
    series: VolumeSeries
    diaphragm: np.ndarray  # its descent in each frame, in mm
    matrix: np.ndarray  # from a point as the first view's header places it to the same point in this one's


def _echoes(body: Anatomy, seed: int) -> np.ndarray:
    """With the small vessels that ultrasound shows: they lie where two smooth random fields both vanish."""
    fields = separable.blurred(
        np.random.default_rng([seed, 6]).normal(size=(2, *body.grid.shape)), body.grid, 11
    )
    from_axis = np.linalg.norm(fields, axis=0) / fields.std()
    return np.interp(body.organs, *_ECHOES) * np.interp(from_axis, [0.14, 0.22, 0.3], [0.2, 1.3, 1])


def simulate_view(
    subject: Subject, settings: SimulateSettings, number: int, hold: bool = True
) -> SimulatedView:
    """Every header holds the first view's place, as a probe without tracking would write it."""
    rng, body, side = (
        np.random.default_rng([settings.seed, 3, number]),
        subject.anatomy,
        round(_DEPTH_MM / settings.pixel),
    )
    require_size((settings.frames, side, side, side), "the simulated view")
    beam = np.array([0, 0.6, 0.8])
    apex = body.dome + np.array([8, 0, -12]) - 112 * beam
    steps = settings.pixel * np.array([[1.0, 0, 0], beam, np.cross([1, 0, 0], beam)])
    grid = Grid((side,) * 3, apex - (side - 1) / 2 * (steps[0] + steps[2]), steps)
    pose = np.eye(4)
    if number:
        pose[:3, :3] = Rotation.from_rotvec(rng.choice([-1, 1], 3) * rng.uniform(0.1, 0.22, 3)).as_matrix()
        pose[:3, 3] = (
            grid.centre
            - pose[:3, :3] @ grid.centre
            + rng.choice([-1, 1], 3) * rng.uniform([10, 3, 3], [20, 8, 8])
        )
    across, deep, up = np.moveaxis((grid.points() - apex) @ grid.directions.T, -1, 0)
    reach, fan = np.sqrt(across**2 + deep**2 + up**2), np.arctan2(up, deep)
    sector = (
        (abs(np.arctan2(across, deep)) < _HALF_ANGLE)
        & (abs(fan) < _HALF_ANGLE)
        & (reach < _DEPTH_MM)
        & (reach > 12)
    )
    shadow = 1 - 0.92 * np.exp(-(((fan - (-1) ** number * rng.uniform(0.2, 0.4)) / 0.06) ** 4))
    gain = (rng.uniform(0.85, 1.15) * shadow * np.exp(-reach / _ATTENUATION_MM))[sector].astype(np.float32)
    # Speckle moves with the tissue, but is another from every direction.
    tissue = LinearSampler(_echoes(body, settings.seed) * rng.rayleigh(0.8, body.organs.shape))
    points = grid.points()[sector] @ pose[:3, :3].T + pose[:3, 3]
    rest = body.grid.to_indices(points).T.astype(np.float32)
    modes = (subject.modes(points)[1][:3] @ np.linalg.inv(body.grid.steps)).swapaxes(1, 2).astype(np.float32)
    times = np.arange(settings.frames) / _FRAMES_A_SECOND
    states = breathing(times, rng)[:, :3] * (((times - _HOLD_S) / 1.5).clip(0, 1)[:, None] if hold else 1)

    def frame(n: int) -> Volume:
        echo = gain * tissue(rest + np.tensordot(states[n].astype(np.float32), modes, 1))
        noise = np.random.default_rng([settings.seed, 4, number, n]).standard_normal(len(echo), np.float32)
        voxels = np.zeros(grid.shape, np.uint8)
        voxels[sector] = (echo + 255 * settings.noise * noise).clip(1, 255)
        return Volume(voxels, grid)

    descent = body.dome[2] - subject.trajectory(body.dome, np.pad(states, ((0, 0), (0, 1))))[:, 2]
    return SimulatedView(VolumeSeries(len(times), frame, times), descent, np.linalg.inv(pose))
