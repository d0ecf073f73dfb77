from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from respmotion.io.images import read_field, write_field, write_volume
from respmotion.io.series import read_one_volume
from respmotion.jobs.masks import check_drawn_on
from respmotion.jobs.report import Report
from respmotion.parallel import each
from respmotion.registration.contrast import reversed_share
from respmotion.registration.engine import register, without_folds
from respmotion.registration.warping import warp
from respmotion.settings.register import RegisterSettings
from respmotion.values import DisplacementField, Volume
from respmotion.values.arrays import as_type

# Sliding folds up to 0.5% of the field between real breathing pairs, in which nothing reverses.
_MOST_FOLDED_PERCENT = 1.0
_MOST_REVERSED_PERCENT = 0.5
_LEAST_CORRELATION = 0.6


def run(fixed_path: Path, moving_path: Path, settings: RegisterSettings, report: Report) -> None:
    with report.timed("read"):
        fixed, moving = read_one_volume(fixed_path), read_one_volume(moving_path)
        masks = None
        if settings.fixed_mask and settings.moving_mask:
            masks = (read_one_volume(settings.fixed_mask), read_one_volume(settings.moving_mask))
        start = read_field(settings.start) if settings.start else None
    with report.timed("register"):
        found = register(fixed, moving, settings, masks=masks, start=start, unfold=False)
        (field,) = without_folds([found])
    if masks:
        check_drawn_on(report, "Fixed mask fits its image", masks[0], fixed, [("the moving image", moving)])
        check_drawn_on(report, "Moving mask fits its image", masks[1], moving, [("the fixed image", fixed)])
    folder, grid = report.folder, fixed.grid

    def write_warped() -> float:
        voxels, seen = warp(moving, field, grid)
        low, high = moving.voxels.min(), moving.voxels.max()
        warped = np.where(seen, voxels.clip(low, high), low)
        write_volume(folder / "warped.nrrd", Volume(as_type(warped, moving.voxels.dtype), grid))
        a, b = (values[::2, ::2, ::2][seen[::2, ::2, ::2]].astype(float) for values in (fixed.voxels, warped))
        return (
            float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() or np.inf)) if len(a) else 0.0
        )

    def write_fields() -> None:
        dense = field.on(grid)
        write_field(folder / "field.nrrd", dense)
        if settings.inverse:
            write_field(
                folder / "inverse.nrrd",
                field.inverse(moving.grid.coarsened(field.grid.spacing.min() / 2)).on(moving.grid),
            )
            write_volume(folder / "jacobian.nrrd", Volume(dense.jacobian(), grid))

    def reversed_percent() -> float:
        return 100 * reversed_share(fixed, moving, field)

    steps: list[Callable[[], Any]] = [write_warped, write_fields, reversed_percent]
    with report.timed("write"):
        correlation, _, negative = each(lambda step: step(), steps)
    lengths = np.linalg.norm(field.vectors, axis=0)
    usual, largest = float(np.percentile(lengths, 99)), float(lengths.max())
    report.add(inputs={"fixed": grid.summary(), "moving": moving.grid.summary()})
    report.add(folded_percent=_folded_percent(field), motion_p99_mm=usual, motion_max_mm=largest)
    _check(_folded_percent(found), correlation, negative, report)
    report.say(
        f"field.nrrd moves 99% of the image by less than {usual:.1f} mm, and the rest by up to {largest:.1f} mm; "
        "warped.nrrd is the moving image on the fixed grid."
    )


def _folded_percent(field: DisplacementField) -> float:
    return 100 * float(np.mean(field.jacobian() <= 0))


def _check(repaired: float, correlation: float, negative: float, report: Report) -> None:
    report.add(repaired_percent=repaired, correlation=correlation, reversed_percent=negative)
    report.check(
        "Folding",
        repaired <= _MOST_FOLDED_PERCENT,
        f"{repaired:.2f}% of the field folded before it was repaired; over {_MOST_FOLDED_PERCENT:g}% is no "
        "motion that tissue makes.",
    )
    report.check(
        "Likeness",
        correlation >= _LEAST_CORRELATION,
        f"The aligned images correlate at {correlation:.2f}; under {_LEAST_CORRELATION} they show different things.",
    )
    report.check(
        "Same contrast",
        negative <= _MOST_REVERSED_PERCENT,
        f"Bright and dark change places in {negative:.2f}% of the detail; over {_MOST_REVERSED_PERCENT}%, that is "
        "taken for motion. Register images of one contrast.",
    )
