from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.compounding.blending import Blender
from respmotion.compounding.gating import cycle_bins, grid_bins, shared_depths, towards_inhale
from respmotion.compounding.views import View, survey
from respmotion.errors import InputError
from respmotion.registration.rigid import Masked, RigidFit, likeness_under, register_rigidly
from respmotion.settings.compound import GatingSettings
from respmotion.states.exhale import Polarity
from respmotion.states.measuring import thinned
from respmotion.values import Volume, VolumeSeries

MOST_VIEWS = 8
LEAST_CORRELATION = 0.5
_LEAST_OVERLAP, _LEAST_ALIGNED_OVERLAP = 0.12, 0.02
_LEAST_RHYTHM = 0.5


@dataclass(frozen=True)
class Compounded:
    bins: VolumeSeries
    ungated: Volume
    bin_of: list[np.ndarray]  # for each view and frame; -1 for one that is unused
    depths: list[np.ndarray]  # in mm on one scale
    fits: list[RigidFit]  # from the first view to each
    held: list[bool]  # whether it begins with a breath-hold
    scaled_by_motion: list[bool]
    polarity: Polarity  # in frames of the first view


def compound(series: Sequence[VolumeSeries], settings: GatingSettings | None = None) -> Compounded:
    settings = settings or GatingSettings()
    if not 2 <= len(series) <= MOST_VIEWS:
        raise InputError(f"compounding takes from 2 to {MOST_VIEWS} views, not {len(series)}")
    views = [survey(frames, number) for number, frames in enumerate(series)]
    for number, view in enumerate(views):
        if len(view.grid.axes) != len(views[0].grid.axes):
            raise InputError("2D and 3D views cannot be compounded together")
        if not np.ptp(view.depths) or np.corrcoef(view.depths[1:], view.depths[:-1])[0, 1] < _LEAST_RHYTHM:
            raise InputError(f"view {number} shows no breathing that can be followed from frame to frame")
    views, polarity = towards_inhale(views, settings.inhale_frame)
    fits, depths, scaled = _joined(views, settings.aligned)
    bin_of = (
        grid_bins(views, depths) if settings.binning == "grid" else cycle_bins(views, depths, settings.depths)
    )
    if (count := bin_of[0].max() + 1) < 1:
        raise InputError("no breathing state has enough frames in every view")
    means = [view.mean_of(thinned(np.arange(len(view.series)), 100)).voxels for view in views]
    blend = Blender(views, [fit.matrix for fit in fits], means)

    def in_bin(number: int) -> Volume:
        return blend([view.mean_of(np.flatnonzero(own == number)).voxels for view, own in zip(views, bin_of)])

    held = [bool(len(view.breath_hold())) for view in views]
    return Compounded(
        VolumeSeries(int(count), in_bin), blend(means), bin_of, depths, fits, held, scaled, polarity
    )


def _joined(views: Sequence[View], aligned: bool) -> tuple[list[RigidFit], list[np.ndarray], list[bool]]:
    """Each view is joined to whichever of those already placed fits it, so that a chain of views will do."""
    exhales = [view.mean_of(thinned(view.exhale(), 40)) for view in views]
    placed = {0: (RigidFit(np.eye(4), 1, 1), views[0].depths - np.percentile(views[0].depths, 5), True)}
    waiting, failures = [0], {}
    for known in waiting:
        for n in (n for n in range(len(views)) if n not in placed):
            fit = (_as_they_are if aligned else register_rigidly)(exhales[known], exhales[n])
            if aligned:
                joins = fit.overlap >= _LEAST_ALIGNED_OVERLAP
            else:
                joins = fit.overlap >= _LEAST_OVERLAP and fit.correlation >= LEAST_CORRELATION
            if not joins:
                failures[n] = fit
                continue
            depths, scaled = shared_depths(views[known], placed[known][1], views[n], fit.matrix)
            placed[n] = (
                RigidFit(fit.matrix @ placed[known][0].matrix, fit.correlation, fit.overlap),
                depths,
                scaled,
            )
            waiting.append(n)
    for n in sorted(failures.keys() - placed.keys()):
        if aligned:
            raise InputError(f"view {n} does not overlap the other views")
        raise InputError(
            f"view {n} could not be registered: it does not overlap the other views, or shows too little of the "
            f"same anatomy (best correlation {failures[n].correlation:.2f})"
        )
    fits, depths_of, scaled_of = zip(*(placed[n] for n in range(len(views))))
    return list(fits), list(depths_of), list(scaled_of)


def _as_they_are(fixed: Masked, moving: Masked) -> RigidFit:
    points = fixed.grid.to_points(thinned(np.argwhere(fixed.mask), 50_000))
    return RigidFit(np.eye(4), likeness_under(np.eye(4), fixed, moving), float(moving.at(points)[1].mean()))
