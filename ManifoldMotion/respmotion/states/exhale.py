"""Which end of a breathing signal is exhale: the one rule, for every job (docs/exhale.md)."""

from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.registration.body import body_of, lungs_of
from respmotion.registration.engine import Registrar
from respmotion.registration.flow import FEET, from_exhale_to_inhale
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled
from respmotion.settings.register import EngineSettings
from respmotion.values import DisplacementField, Grid, Volume, separable

_LEVEL_MM = 7.0
_LEAST_DESCENT_MM = 0.7
_LEAST_HEAD_FOOT = 0.5  # of the motion in other directions
_LEAST_UNANIMITY = 0.5  # three parts of the motion one way, to one part the other
_LEAST_LUNG = 0.03  # of the body
_LEAST_AIR_HU = 8.0
_LEAST_SWELLING_MM = 2.0  # a chest that does not move at all can measure 1
_THINNEST_TRUNK_MM = 130.0
_LEAST_WHOLE_LINES = 0.25  # of those through the picture
_MID_BREATH = 0.2  # of a usual breath, either side of its middle


@dataclass(frozen=True)
class Polarity:
    sign: int  # 1 if the signal rises on breathing in, and -1 if it falls
    cue: str | None  # what showed that; None if it is a guess
    exhale_frame: int
    inhale_frame: int
    against: str | None = None  # a cue that shows the opposite of the frame that was given


def find_polarity(
    signal: np.ndarray, low: Volume, high: Volume, inhale_frame: int | None = None, skin: bool = True
) -> Polarity:
    """`low` and `high` show the body at the two ends of `signal` (frame,). Ultrasound shows no `skin`."""
    (sign, cue), against = _as_shown(low, high, skin), None
    if inhale_frame is not None:
        told = _as_told(signal, inhale_frame)
        against = cue if told != sign else None
        sign, cue = told, "the frame that was given"
    sign = sign or _as_it_rests(signal)
    # Usual ends, since the very deepest frame may be a spoilt one.
    ends = [int(abs(sign * signal - depth).argmin()) for depth in np.percentile(sign * signal, [5, 95])]
    return Polarity(sign, cue, ends[0], ends[1], against)


def outer_fifths(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples at the low end of `signal`, and those at its high end."""
    ranked, count = np.argsort(signal, kind="stable"), max(len(signal) // 5, 1)
    return ranked[:count], ranked[-count:]


def motion_between(low: Volume, high: Volume) -> DisplacementField:
    """From the first picture to the second, coarsely."""
    mm = min(_LEVEL_MM, (low.grid.spacing * low.grid.shape).max() / 24)
    registrar = Registrar(Images.of(low), EngineSettings(resolution=max(mm, 0.1)))
    return registrar(Images.of(high), jumps=False, unfold=False)[0]


def _as_told(signal: np.ndarray, frame: int) -> int:
    if frame >= len(signal):
        raise InputError(f"--inhale-frame: choose among the frames 0 to {len(signal) - 1}")
    past_middle = from_exhale_to_inhale(signal)[frame] - 0.5
    if abs(past_middle) < _MID_BREATH:
        raise InputError(
            f"--inhale-frame: frame {frame} is in the middle of a breath; choose one at full inhale"
        )
    return int(np.sign(past_middle))


def _as_shown(low: Volume, high: Volume, skin: bool) -> tuple[int, str | None]:
    """Each cue is 1 if `high` is inhale, -1 if `low` is, and 0 if it cannot tell."""
    if len(low.grid.axes) < 2 or not np.ptp(low.voxels):
        return 0, None
    grid = low.grid.coarsened(min(_LEVEL_MM / 2, (low.grid.spacing * low.grid.shape).max() / 48))
    motion = motion_between(low, high).on(grid).vectors
    low, high = (_softened(picture, grid) for picture in (low, high))
    body = body_of(low) if skin else np.ones(grid.shape, bool)
    descent, air = _descent(motion, low, body), _air(low, high, body)
    swelling = _swelling(motion, body, grid) if skin else 0
    if descent and grid.oriented:
        if air == -descent:
            return air, None  # the orientation may be made up, as when a file without one was cropped
        return descent, "the organs' descent"
    if air:
        return air, "the air in the lungs"
    # A file without an orientation often has the usual one, but that takes a second witness.
    if swelling and (grid.oriented or swelling == descent):
        return swelling, "the swelling of the trunk"
    return swelling or descent, None


def _softened(picture: Volume, grid: Grid) -> Volume:
    shrunk = Images.of(picture).shrunk(float(grid.spacing[grid.axes].min()))
    return resampled(Volume(shrunk.voxels[0], shrunk.grid), grid)


def _descent(motion: np.ndarray, picture: Volume, body: np.ndarray) -> int:
    """The diaphragm descends much further than the ribs rise, whether the patient lies supine or prone.

    With u the motion towards the feet, the unanimity is sum(w u |u|) / sum(w u^2), from -1 to 1.
    """
    grid = picture.grid
    edges = np.linalg.norm(np.gradient(picture.voxels, *grid.spacing[grid.axes], axis=grid.axes), axis=0)
    edges = separable.blurred(edges, grid, _LEVEL_MM)
    # Motion counts where it can be seen, but the brightest edges, which are the skin's, count no more than others.
    weights = body * edges / (edges + np.median(edges[body]) + 1e-20)
    down = np.tensordot(FEET, motion, 1)
    sideways = np.linalg.norm(motion[:2], axis=0)
    furthest_down, furthest_sideways = (np.percentile(abs(part[body]), 95) for part in (down, sideways))
    if furthest_down < max(_LEAST_DESCENT_MM, _LEAST_HEAD_FOOT * furthest_sideways):
        return 0
    unanimity = (weights * down * abs(down)).sum() / ((weights * down**2).sum() or 1)
    return _clear_sign(unanimity, _LEAST_UNANIMITY)


def _air(low: Volume, high: Volume, body: np.ndarray) -> int:
    """At inhale the lungs are larger and less dense, so the space that they ever fill has lower CT numbers."""
    lungs = lungs_of(low) | lungs_of(high)
    if lungs.sum() < _LEAST_LUNG * body.sum():
        return 0
    return _clear_sign((low.voxels - high.voxels)[lungs].mean(), _LEAST_AIR_HU)


def _swelling(motion: np.ndarray, body: np.ndarray, grid: Grid) -> int:
    """How much thicker the trunk grows. Only a line that crosses the skin twice can tell that from a shift."""
    gains = []
    for axis in grid.axes:
        if abs(grid.directions[axis] @ FEET) > 0.5:
            continue
        lines, along = (
            np.moveaxis(values, axis, -1).reshape(-1, grid.shape[axis])
            for values in (body, np.tensordot(grid.directions[axis], motion, 1))
        )
        enters, leaves = lines.argmax(1), grid.shape[axis] - 1 - lines[:, ::-1].argmax(1)
        thick = (leaves - enters) * grid.spacing[axis] >= _THINNEST_TRUNK_MM
        whole = np.flatnonzero(lines.any(1) & thick & ~lines[:, 0] & ~lines[:, -1])
        if len(whole) >= _LEAST_WHOLE_LINES * len(lines):
            gains.append(np.mean(along[whole, leaves[whole]] - along[whole, enters[whole]]))
    return _clear_sign(sum(gains), _LEAST_SWELLING_MM)


def _as_it_rests(signal: np.ndarray) -> int:
    """Most people rest at exhale, but far from all, so this is never more than a guess."""
    low, middle, high = np.percentile(signal, [5, 50, 95])
    return 1 if middle - low <= high - middle else -1


def _clear_sign(value: float, least: float) -> int:
    return int(np.sign(value)) if abs(value) >= least else 0
