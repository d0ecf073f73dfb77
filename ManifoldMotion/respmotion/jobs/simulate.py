from pathlib import Path
from typing import Any

import numpy as np

from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.jobs.wording import in_one_line
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import MODES
from respmotion.simulation.export import write_scan, write_series
from respmotion.simulation.series import SimulatedSeries, simulate_series
from respmotion.simulation.slices import THICKNESS, SimulatedScan, simulate_scan
from respmotion.values import VolumeSeries

_TRUE_FRAMES = 20


def run(settings: SimulateSettings, report: Report) -> None:
    if settings.kind == "slices":
        simulated = simulate_scan(settings)
        frames = write_simulated_scan(simulated, report.folder)
        write_scan(report.folder / "exhale", simulated.breath_hold(settings.noise), THICKNESS)
        write_table(report.folder / "lesion.csv", dict(zip("xyz", simulated.subject.anatomy.lesion[:, None])))
        report.add(true_frames=f"{frames.start}:{frames.stop}:{frames.step}")
        report.say(in_one_line(simulated.scan.summary()))
        return
    volumes = simulate_series(settings)
    write_simulated_series(volumes, report.folder)
    count = len(volumes.series)
    write_sequence(report.folder / "truth.seq.nrrd", VolumeSeries(count, volumes.truth))
    report.add(true_frames=f"0:{count}:1")
    report.say(
        f"{count} {settings.kind} of {' x '.join(map(str, volumes.series[0].grid.shape[::-1]))} voxels."
    )


def write_simulated_scan(simulated: SimulatedScan, folder: Path) -> range:
    """Gives the frames whose true volumes it wrote."""
    scan = simulated.scan
    write_scan(folder / "dicom", scan, THICKNESS)
    clock = _clock(len(scan), scan.timing.times)
    navigator = simulated.subject.amplitude * simulated.states[:, 0]
    write_table(folder / "navigator.csv", clock | {"navigator": navigator})
    write_table(folder / "truth.csv", clock | {"position": scan.position_of} | _truth(simulated))
    frames = range(0, len(scan), max(len(scan) // _TRUE_FRAMES, 1))
    write_sequence(folder / "truth.seq.nrrd", simulated.truth(frames), "frame", frames)
    return frames


def write_simulated_series(simulated: SimulatedSeries, folder: Path) -> None:
    series, belt = simulated.series, simulated.belt
    write_series(folder / "dicom", series, simulated.subject.anatomy.modality)
    write_table(folder / "truth.csv", _clock(len(series), series.times) | _truth(simulated))
    if belt and belt.times is not None:
        write_table(folder / "trace.csv", {"time": belt.times, "signal": belt.values})


def _clock(count: int, times: np.ndarray | None) -> dict[str, Any]:
    return {"frame": np.arange(count)} | ({} if times is None else {"time": times})


def _truth(simulated: SimulatedScan | SimulatedSeries) -> dict[str, np.ndarray]:
    lesion = simulated.subject.trajectory(simulated.subject.anatomy.lesion, simulated.states)
    return dict(zip((*MODES, "lesion_x", "lesion_y", "lesion_z"), np.hstack([simulated.states, lesion]).T))
