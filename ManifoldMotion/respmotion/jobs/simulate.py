from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from respmotion.io.images import write_volume
from respmotion.io.sequences import write_sequence
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.jobs.wording import in_one_line
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.breathing import MODES
from respmotion.simulation.export import write_scan, write_series
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.simulation.series import SimulatedSeries, simulate_series, whole_body
from respmotion.simulation.slices import SimulatedScan, make_subject, simulate_scan
from respmotion.simulation.subject import DEPARTURES
from respmotion.simulation.ultrasound import simulate_view
from respmotion.values import VolumeSeries

_TRUE_FRAMES = 20
_PET_MM = 2.7


def run(settings: SimulateSettings, report: Report) -> None:
    {"slices": _slices, "ultrasound": _ultrasound, "pet": _pet}.get(settings.kind, _volumes)(settings, report)


def _slices(settings: SimulateSettings, report: Report) -> None:
    simulated = simulate_scan(settings)
    frames = write_simulated_scan(simulated, report.folder)
    write_scan(
        report.folder / "exhale", simulated.breath_hold(settings.noise), settings.thickness, settings.prone
    )
    write_table(report.folder / "lesion.csv", dict(zip("xyz", simulated.subject.anatomy.lesion[:, None])))
    report.add(true_frames=f"{frames.start}:{frames.stop}:{frames.step}")
    report.say(in_one_line(simulated.scan.summary()))


def _volumes(settings: SimulateSettings, report: Report) -> None:
    volumes = simulate_series(settings)
    write_simulated_series(volumes, report.folder)
    count = len(volumes.series)
    write_sequence(report.folder / "truth.seq.nrrd", VolumeSeries(count, volumes.truth))
    report.add(true_frames=f"0:{count}:1")
    report.say(
        f"{count} {settings.kind} of {' x '.join(map(str, volumes.series[0].grid.shape[::-1]))} voxels."
    )


def _ultrasound(settings: SimulateSettings, report: Report) -> None:
    subject = make_subject(replace(settings, modality="MR"))
    views = [simulate_view(subject, settings, number) for number in range(2)]
    for number, view in enumerate(views):
        write_sequence(report.folder / f"view{number}.seq.nrrd", view.series)
    numbers = dict(zip(("view", "frame"), np.indices((2, settings.frames)).reshape(2, -1)))
    write_table(
        report.folder / "truth.csv", numbers | {"diaphragm_mm": np.concatenate([v.diaphragm for v in views])}
    )
    report.add(from_first_view=[view.matrix.tolist() for view in views])
    report.say(f"Two views of {settings.frames} frames, each beginning with a breath-hold.")


def _pet(settings: SimulateSettings, report: Report) -> None:
    settings = replace(settings, modality="MR")
    motion = simulate_series(settings)
    traced, grid = (
        with_tracer(motion.subject, settings.lesion),
        whole_body(motion.subject, np.full(3, _PET_MM)),
    )
    shares, exhale = np.full(settings.frames, 1 / settings.frames), int(motion.states[:, 0].argmin())
    write_sequence(
        report.folder / "gates.seq.nrrd", pet_gates(traced, grid, motion.states, shares, settings.seed)
    )
    write_sequence(report.folder / "motion.seq.nrrd", motion.series)
    write_volume(report.folder / "truth.nrrd", pet_gates(traced, grid, motion.states, shares, None)[exhale])
    write_table(report.folder / "truth.csv", _clock(settings.frames, None) | _truth(motion))
    report.say(f"{settings.frames} PET gates and their MR. The truth is gate {exhale}, without noise.")


def write_simulated_scan(simulated: SimulatedScan, folder: Path) -> range:
    """Gives the frames whose true volumes it wrote."""
    scan = simulated.scan
    write_scan(folder / "dicom", scan, scan.positions[0].plane.spacing[0], simulated.subject.prone)
    clock = _clock(len(scan), scan.timing.times)
    navigator = simulated.subject.amplitude * simulated.states[:, 0]
    write_table(folder / "navigator.csv", clock | {"navigator": navigator})
    write_table(
        folder / "truth.csv", clock | {"position": scan.position_of} | _truth(simulated) | _course(simulated)
    )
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
    if isinstance(simulated, SimulatedScan):
        lesion = simulated.path()
    else:
        lesion = simulated.subject.trajectory(simulated.subject.anatomy.lesion, simulated.states)
    return dict(zip((*MODES, "lesion_x", "lesion_y", "lesion_z"), np.hstack([simulated.states, lesion]).T))


def _course(simulated: SimulatedScan) -> dict[str, np.ndarray]:
    """Only what departs from steady breathing gets a column."""
    course = simulated.course
    if course is None:
        return {}
    columns = dict(zip(DEPARTURES, course.departures.T)) | {"cough": course.coughing.astype(int)}
    columns = {name: values for name, values in columns.items() if values.any()}
    return columns | ({"gain": course.gains} if (course.gains != 1).any() else {})
