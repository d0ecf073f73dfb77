import numpy as np

from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.jobs.info import in_one_line
from respmotion.jobs.report import Report
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import MODES
from respmotion.simulation.export import write_scan
from respmotion.simulation.slices import THICKNESS, SimulatedScan, simulate_scan

_TRUE_FRAMES = 20


def run(settings: SimulateSettings, report: Report) -> None:
    write_simulation(simulate_scan(settings), report)


def write_simulation(simulated: SimulatedScan, report: Report) -> None:
    scan, subject, folder = simulated.scan, simulated.subject, report.folder
    write_scan(folder / "dicom", scan, THICKNESS)
    clock = {"frame": np.arange(len(scan))} | (
        {} if scan.timing.times is None else {"time": scan.timing.times}
    )
    write_table(folder / "navigator.csv", clock | {"navigator": subject.amplitude * simulated.states[:, 0]})
    lesion = subject.trajectory(subject.anatomy.lesion, simulated.states)
    columns = dict(zip((*MODES, "lesion_x", "lesion_y", "lesion_z"), np.hstack([simulated.states, lesion]).T))
    write_table(folder / "truth.csv", clock | {"position": scan.position_of} | columns)
    frames = range(0, len(scan), max(len(scan) // _TRUE_FRAMES, 1))
    write_sequence(folder / "truth.seq.nrrd", simulated.truth(frames), "frame", frames)
    report.add(true_frames=f"{frames.start}:{frames.stop}:{frames.step}")
    report.say(in_one_line(scan.summary()))
