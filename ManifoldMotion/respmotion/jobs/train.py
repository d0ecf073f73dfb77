from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.archives import write_archive
from respmotion.io.series import read_masks, read_series
from respmotion.jobs.masks import check_mask_frame
from respmotion.jobs.report import Report
from respmotion.learning import require_packages
from respmotion.motion.series.fit import fit_series
from respmotion.motion.series.organs import carried, frame_drawn_on
from respmotion.registration.masks import dice, mask_on
from respmotion.settings.train import TrainSettings
from respmotion.states.measuring import thinned
from respmotion.values import Volume, VolumeSeries

_MOST_EXAMPLES = 200
_USABLE, _GOOD = 0.6, 0.85


def run(source: Path, settings: TrainSettings, report: Report) -> None:
    if settings.mask is None:
        raise InputError("--mask is needed: one mask of the series, or one for each image")
    require_packages("train")
    from respmotion.jobs.networks import FORMAT_VERSION, MODEL
    from respmotion.learning.running import device
    from respmotion.learning.unetr import train_segmenter

    found, masks = read_series(source, settings.series), read_masks(settings.mask)
    images, by_registration = found.frames.kept(1e9), len(masks) == 1
    if len(images) < 3 or len(masks) not in (1, len(images)):
        raise InputError(
            f"{len(masks)} masks do not fit {len(images)} images; give three images or more, with one mask or one each"
        )
    for n, mask in enumerate(masks):
        mask_on(mask, images[n].grid, f"--mask: mask {n}")
    if by_registration:
        with report.timed("carry"):
            drawn, masks = masks, _carried(images, masks[0], settings.mask_frame)
        check_mask_frame(report, drawn, images, settings.mask_frame)
    used = thinned(np.arange(len(images)), _MOST_EXAMPLES)
    held = used[2::5]
    with report.timed("train"):
        segment = train_segmenter(
            [(images[n], masks[n]) for n in np.setdiff1d(used, held)], settings.steps, settings.side
        )
    scores = [dice(segment(images[n]).voxels, mask_on(masks[n], images[n].grid)) for n in held]
    if (score := float(np.mean(scores))) < _USABLE:
        raise InputError(
            f"the network did not learn these masks (Dice {score:.2f} on held-out images); give more images or --steps"
        )
    write_archive(report.folder / MODEL, segment.as_arrays(), FORMAT_VERSION)
    report.add(inputs=found.summary(), device=device().type, held_out=held.tolist(), dice=scores)
    against = "masks carried by registration" if by_registration else "their masks"
    detail = f"Dice {score:.3f} on {len(held)} held-out images, against {against}."
    report.check("Held-out images", score >= _GOOD, detail)
    report.say(*[detail] * (score >= _GOOD))


def _carried(series: VolumeSeries, mask: Volume, frame: int | None) -> VolumeSeries:
    if frame is not None and frame >= len(series):
        raise InputError(f"--mask-frame: the frames run from 0 to {len(series) - 1}")
    drawn_on = frame_drawn_on(mask, series) if frame is None else frame
    motion = fit_series(series, str(drawn_on), refine=False).motion

    def in_frame(n: int) -> Volume:
        grid = series[n].grid
        return Volume(carried(mask, motion.field(n).inverse(), grid).voxels >= 0.5, grid)

    return VolumeSeries(len(series), in_frame)
