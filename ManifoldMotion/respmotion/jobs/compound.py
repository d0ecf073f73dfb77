from pathlib import Path

import numpy as np

from respmotion.compounding.method import LEAST_CORRELATION, compound
from respmotion.io.images import VOLUME_ENDINGS, write_volume
from respmotion.io.sequences import ENDINGS, write_sequence
from respmotion.io.series import read_series
from respmotion.io.tables import write_table
from respmotion.jobs.polarity import check_polarity
from respmotion.jobs.report import Report
from respmotion.settings.compound import CompoundSettings


def run(sources: list[Path], settings: CompoundSettings, report: Report) -> None:
    with report.timed("read"):
        views = [read_series(source) for source in sources]
    with report.timed("gate"):
        done = compound([view.frames for view in views], settings)
    with report.timed("write"):
        write_sequence(report.folder / f"compounded{ENDINGS[settings.format]}", done.bins, "bin")
        write_volume(report.folder / f"ungated{VOLUME_ENDINGS[settings.format]}", done.ungated)
    numbers = {
        "view": np.repeat(range(len(views)), [len(own) for own in done.bin_of]),
        "frame": np.concatenate([range(len(own)) for own in done.bin_of]),
    }
    write_table(report.folder / "bins.csv", numbers | {"bin": (bins := np.concatenate(done.bin_of))})
    write_table(report.folder / "signal.csv", numbers | {"depth_mm": np.concatenate(done.depths)})
    kept = float((bins >= 0).mean())
    report.add(
        inputs={"views": [view.summary() for view in views]},
        bins=len(done.bins),
        data_kept=kept,
        from_first_view=[fit.matrix.tolist() for fit in done.fits],
        breath_hold=done.held,
        scaled_by_motion=done.scaled_by_motion,
    )
    report.say(f"{len(done.bins)} bins, from exhale through inhale and back, keep {kept:.0%} of the frames.")
    check_polarity(done.polarity, report, "the first view's frames")
    for n, (fit, scaled) in list(enumerate(zip(done.fits, done.scaled_by_motion)))[1:]:
        detail = f"at exhale it correlates at {fit.correlation:.2f}, over {fit.overlap:.0%} of a sector."
        if settings.aligned:
            report.check(f"View {n} is aligned", fit.correlation >= LEAST_CORRELATION, detail.capitalize())
        else:
            report.say(f"View {n} was registered: {detail}")
        if not scaled:
            report.say(f"View {n} shares no motion with the others, so it is taken to breathe as deeply.")
    if report.pictures:
        from respmotion.jobs.pictures.applications import draw_compounded

        draw_compounded(done, report.folder / "overview.png")
