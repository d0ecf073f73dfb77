from pathlib import Path

import numpy as np

from respmotion.io.images import read_field, write_field, write_volume
from respmotion.io.series import read_one_volume
from respmotion.jobs.report import Report
from respmotion.parallel import each
from respmotion.registration.engine import register
from respmotion.registration.warping import warp
from respmotion.settings.register import RegisterSettings
from respmotion.values import Volume
from respmotion.values.arrays import as_type


def run(fixed_path: Path, moving_path: Path, settings: RegisterSettings, report: Report) -> None:
    with report.timed("read"):
        fixed, moving = read_one_volume(fixed_path), read_one_volume(moving_path)
        masks = None
        if settings.fixed_mask and settings.moving_mask:
            masks = (read_one_volume(settings.fixed_mask), read_one_volume(settings.moving_mask))
        start = read_field(settings.start) if settings.start else None
    with report.timed("register"):
        field = register(fixed, moving, settings, masks=masks, start=start)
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

    def write_fields() -> float:
        dense = field.on(grid)
        write_field(folder / "field.nrrd", dense)
        if settings.inverse:
            write_field(
                folder / "inverse.nrrd",
                field.inverse(moving.grid.coarsened(field.grid.spacing.min() / 2)).on(moving.grid),
            )
            write_volume(folder / "jacobian.nrrd", Volume(dense.jacobian(), grid))
        return 100 * float(np.mean(field.jacobian() <= 0))

    with report.timed("write"):
        correlation, folded = each(lambda write: write(), (write_warped, write_fields))
    largest = float(np.percentile(np.linalg.norm(field.vectors, axis=0), 99))
    report.add(inputs={"fixed": grid.summary(), "moving": moving.grid.summary()})
    report.add(correlation=correlation, folded_percent=folded, motion_p99_mm=largest)
    report.check("Folding", folded == 0, f"{folded:.2f}% of the field folds.")
    report.check(
        "Likeness",
        correlation >= 0.6,
        f"The aligned images correlate at {correlation:.2f}; under 0.6 they show different things.",
    )
    report.say(
        f"field.nrrd moves tissue by up to {largest:.1f} mm; warped.nrrd is the moving image on the fixed grid."
    )
