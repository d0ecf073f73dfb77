"""The check, for every job that takes a mask, that it was drawn on the image that the user named."""

from collections.abc import Iterable

import numpy as np

from respmotion.jobs.report import Report
from respmotion.registration.flow import FEET
from respmotion.registration.outline import Outline
from respmotion.values import Volume, VolumeSeries

# Shares of the surface that lie on edges. Balls placed at random in the phantom stay under the first;
# an organ has too much surface to reach the second by chance.
_VISIBLE, _VISIBLE_ORGAN = 0.78, 0.6
_ORGAN_ML = 200.0
_CLEARLY_BETTER = 0.25


def millilitres(mask: Volume) -> float:
    return float(np.count_nonzero(mask.voxels) * abs(np.linalg.det(mask.grid.steps)) / 1000)


def check_drawn_on(
    report: Report,
    check: str,
    mask: Volume,
    named: Volume,
    others: Iterable[tuple[str, Volume]],
    direction: np.ndarray = FEET,
) -> None:
    """Fails if the mask outlines something in one of the `others`, and clearly less so in `named`."""
    outline = Outline.of(mask)
    own = outline.on_edges(named, direction)
    best, name = max(
        ((outline.on_edges(image, direction), name) for name, image in others), default=(0.0, "")
    )
    visible = _VISIBLE_ORGAN if millilitres(mask) > _ORGAN_ML else _VISIBLE
    detail = f"{own:.0%} of its surface lies on edges of the image that it was given for"
    if max(own, best) < visible:
        unseen = "Its surface follows no visible edge, so where it was drawn cannot be seen."
        report.check(check, None, unseen)
        report.say(f"Not measured: {check}. {unseen}")
    elif best - own < _CLEARLY_BETTER:
        report.check(check, True, f"{detail}.")
    else:
        report.check(check, False, f"Only {detail}, but {best:.0%} on those of {name}.")


def check_mask_frame(
    report: Report, masks: VolumeSeries | None, series: VolumeSeries, frame: int | None
) -> None:
    """For a single mask whose frame the user named."""
    if masks and len(masks) == 1 and frame is not None:
        others = ((f"frame {n}", series[n]) for n in range(len(series)) if n != frame)
        check_drawn_on(report, "Mask fits its frame", masks[0], series[frame], others)
