"""The jobs that a user would run, one after another, on a phantom whose truth is known."""

from respmotion.io.images import read_volume
from respmotion.jobs import JOBS
from respmotion.jobs.report import Report
from respmotion.jobs.simulate import write_simulated_scan, write_simulated_series
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.base import Settings
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.settings.reconstruct import ReconstructSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.scoring import ReconstructionScore, fusion_errors
from respmotion.simulation.series import simulate_series
from respmotion.simulation.slices import make_subject, simulate_scan
from respmotion.simulation.subject import Subject


def run(_: Settings, report: Report) -> None:
    subject = make_subject(SimulateSettings())
    with report.timed("reconstruct"):
        _reconstruct(subject, report)
    with report.timed("breathhold"):
        _fuse(subject, report)


def _reconstruct(subject: Subject, report: Report) -> None:
    simulated, scan, out = (
        simulate_scan(SimulateSettings(), subject),
        report.folder / "slices",
        report.folder / "4d",
    )
    write_simulated_scan(simulated, scan)
    JOBS["reconstruct"].run([scan / "dicom"], out, ReconstructSettings(), pictures=report.pictures)
    report.inherit(out)
    score = ReconstructionScore(simulated)
    errors = {
        "unsorted": score.unsorted_error(),
        "reconstructed": score.error(open_reconstruction(out).frame),
        "best_stack": score.best_stack_error(),
    }
    report.add(reconstruction_error=errors)
    sentence = (
        "4D MRI, RMS error where organs move: {unsorted:.1f} unsorted, {reconstructed:.1f} reconstructed, "
        "{best_stack:.1f} for the best possible stack of acquired slices. See 4d/overview.png."
    )
    report.say(sentence.format(**errors))


def _fuse(subject: Subject, report: Report) -> None:
    simulated = simulate_series(SimulateSettings(kind="volumes", pixel=3, noise=0.06), subject)
    scan, out = report.folder / "volumes", report.folder / "breathhold"
    write_simulated_series(simulated, scan)
    done = JOBS["breathhold"].run([scan / "dicom"], out, BreathholdSettings(), pictures=report.pictures)
    report.inherit(out)
    errors = fusion_errors(simulated, read_volume(out / "breathhold.nrrd"), done["reference_frame"])
    report.add(fusion_error=errors)
    sentence = (
        "Virtual breath-hold, RMS error where organs move: {one_frame:.1f} for one frame, "
        "{plain_mean:.1f} for the plain mean, {fused:.1f} fused. See breathhold/overview.png."
    )
    report.say(sentence.format(**errors))
