"""The check that exhale and inhale are not swapped."""

from respmotion.jobs.report import Report
from respmotion.states.exhale import Polarity


def check_polarity(polarity: Polarity, report: Report, frames: str = "frames") -> None:
    if polarity.against:
        detail = (
            f"By {polarity.against}, the frame given as --inhale-frame is at exhale. Try without that option."
        )
    elif polarity.cue:
        detail = f"Told apart by {polarity.cue}."
    else:
        detail = (
            f"The images do not show which is which, so they may be swapped. Compare {frames} "
            f"{polarity.exhale_frame} and {polarity.inhale_frame}, and give the one at inhale as --inhale-frame."
        )
    report.check("Exhale and inhale", bool(polarity.cue) and not polarity.against, detail)
