"""The one way from a series of volumes to its motion."""

from dataclasses import dataclass, replace

import numpy as np

from respmotion.errors import InputError
from respmotion.motion.series.alignment import Alignment, seen_from
from respmotion.motion.series.modes import whole_motion
from respmotion.motion.series.organs import carried, frame_drawn_on, moving_organs
from respmotion.motion.series.survey import Survey, time_weights
from respmotion.parallel import each
from respmotion.registration.masks import signed_distance
from respmotion.registration.pyramid import voxel_size
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries
from respmotion.values.motion import MotionModel

_MASK_MM = 2.5  # masks in 3D are kept no finer
_KEPT_BYTES = 5e8  # of the masks' distance maps; the rest are made again for each pass


@dataclass(frozen=True)
class SeriesFit:
    motion: MotionModel  # forward, from the reference frame to each frame
    reference_frame: int
    organs: Volume  # in the reference frame
    distance: Volume  # to the organs' surface in mm, negative inside
    outlines: VolumeSeries | None  # such a distance for each frame, if each has a mask
    mask_frame: int | None  # that a single mask was taken to belong to


def fit_series(
    series: VolumeSeries,
    reference: str,
    survey: Survey | None = None,
    masks: VolumeSeries | None = None,
    mask_frame: int | None = None,
    refine: bool = True,
) -> SeriesFit:
    """Registers every frame to a reference frame, and then again to the frames' aligned mean.

    reference: a frame number, "median", "end-exhale", "end-inhale", or "mid-position" for the frame nearest to it
    survey: of this series, if the caller has made one
    masks: of the organs, one for each frame, or one drawn on `mask_frame`; by default the moving organs are found
    refine: without the second registration, the motion is good to about a voxel of 5 mm
    """
    survey = survey or Survey.of(series)
    number = survey.reference(reference, survey.signal, time_weights(series))
    volume = series[number]
    if np.ptp(volume.voxels) == 0:
        raise InputError(f"the reference, frame {number}, is blank")
    outlines = _outlines(series, masks) if masks and len(masks) > 1 else None
    if not masks or outlines:
        mask_frame = None
    elif mask_frame is None:
        mask_frame = frame_drawn_on(masks[0], series)
    alignment = Alignment(series, number, survey.ordinary, outlines)
    fields = alignment.roughly(survey.signal)
    grid = _mask_grid(volume.grid, max(voxel_size(volume.grid), _MASK_MM))
    if masks:
        mask, drawn_on = (masks[number], number) if mask_frame is None else (masks[0], mask_frame)
        organs = Volume(carried(mask, fields[drawn_on], grid).voxels >= 0.5, grid)
    else:
        organs = moving_organs(volume, [fields[n] for n in np.flatnonzero(survey.ordinary)], grid)
    distance = signed_distance(organs, grid)
    if refine:
        fields = alignment.finely(fields, organs, distance)
    motion = replace(whole_motion(fields), reference=volume)
    return SeriesFit(motion, number, organs, distance, outlines, mask_frame)


def from_mid_position(motion: MotionModel, shares: np.ndarray) -> MotionModel:
    """The same mappings, from where each point is on average. `shares` (frame,) of the time sum to one."""
    fields = [motion.field(frame) for frame in range(len(motion))]
    return whole_motion(seen_from(motion.field_of(shares @ motion.weights), fields))


def from_frame(motion: MotionModel, frame: int) -> MotionModel:
    """A model that leads from each frame to its reference, turned to lead from `frame` to each frame.

    Point x of `frame` lies in frame n at the y for which y + u_n(y) = x + u_frame(x).
    """
    nodes = motion.grid.halved()  # an inverse bends between the nodes of its field
    points = nodes.points().reshape(-1, 3)
    tissue = points + motion.field(frame).at(points)

    def field(n: int) -> DisplacementField:
        if n == frame:
            return DisplacementField.zero(nodes)
        return DisplacementField((motion.field(n).sources(tissue) - points).T.reshape(3, *nodes.shape), nodes)

    return whole_motion(each(field, range(len(motion)), "Following the motion"))


def _mask_grid(grid: Grid, mm: float) -> Grid:
    return grid.coarsened(mm if len(grid.axes) == 3 else 0.01)


def _outlines(series: VolumeSeries, masks: VolumeSeries) -> VolumeSeries:
    def outline(frame: int) -> Volume:
        return signed_distance(masks[frame], _mask_grid(series[frame].grid, _MASK_MM))

    return VolumeSeries(len(series), outline).kept(_KEPT_BYTES)
