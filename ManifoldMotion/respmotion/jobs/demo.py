"""The jobs that a user would run, one after another, on a phantom whose truth is known."""

from respmotion.jobs import JOBS
from respmotion.jobs.report import Report
from respmotion.jobs.simulate import write_simulation
from respmotion.reconstruction.store import open_reconstruction
from respmotion.settings.base import Settings
from respmotion.settings.reconstruct import ReconstructSettings
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.scoring import ReconstructionScore
from respmotion.simulation.slices import simulate_scan


def run(_: Settings, report: Report) -> None:
    folder = report.folder
    with report.timed("simulate"):
        simulated = simulate_scan(SimulateSettings())
        write_simulation(simulated, report)
    with report.timed("reconstruct"):
        JOBS["reconstruct"].run(
            [folder / "dicom"], folder / "4d", ReconstructSettings(), pictures=report.pictures
        )
    score = ReconstructionScore(simulated)
    errors = {
        "unsorted": score.unsorted_error(),
        "reconstructed": score.error(open_reconstruction(folder / "4d").frame),
        "best_stack": score.best_stack_error(),
    }
    report.add(reconstruction_error=errors)
    report.say(
        "4D MRI, RMS error where organs move: {unsorted:.1f} unsorted, {reconstructed:.1f} reconstructed, "
        "{best_stack:.1f} for the best possible stack of acquired slices. See 4d/overview.png.".format(
            **errors
        )
    )
