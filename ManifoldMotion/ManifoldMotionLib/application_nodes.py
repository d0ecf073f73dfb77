"""Compounded ultrasound and corrected PET as nodes. The chart of each refers to the rest."""

from pathlib import Path

import numpy as np
import slicer

from ManifoldMotionLib.scrubber import SUMMARY
from respmotion.io.images import read_frames, read_volume
from respmotion.jobs.report import in_words
from respmotion.pet.lesion import AXES
from respmotion_slicer import charts, views
from respmotion_slicer.geometry import flipped, put_volume, volumes_of
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import Node, add_in_new_folder, add_node, browse, set_window
from respmotion_slicer.timeline import index_values

MARK = "RespiratoryMotion.Comparison"  # its value is the format version
_THROUGH = "RespiratoryMotion.Through"


def add_compounded(folder: Path, report: Report) -> Node:
    bins, item = read_frames(folder / "compounded.seq.nrrd"), slicer.vtkMRMLScalarVolumeNode()
    sequence = add_in_new_folder("vtkMRMLSequenceNode", "Compounded")
    for value, volume in zip(index_values(sequence, range(len(bins)), None, "bin"), bins):
        put_volume(item, volume)
        sequence.SetDataNodeAtValue(item, value)
    put_volume(
        ungated := add_node("vtkMRMLScalarVolumeNode", "Without gating", sequence),
        read_volume(folder / "ungated.nrrd"),
    )
    chart, (view, frame, depth) = (
        charts.add_chart("Breathing", sequence),
        np.loadtxt(folder / "signal.csv", delimiter=",", skiprows=1).T,
    )
    charts.start_over(chart, "Frame", "Depth of breath (mm)")
    for n in np.unique(view):
        charts.add_series(
            chart,
            f"View {n:.0f}",
            frame[view == n],
            depth[view == n],
            charts.ramp(n / view.max()),
            line=True,
            size=3,
        )
    return _compared(
        browse(sequence), ungated, chart, np.percentile(bins[0].voxels, 99.7), bins[0].grid.centre, report
    )


def add_corrected(folder: Path, report: Report) -> Node:
    corrected = add_in_new_folder("vtkMRMLScalarVolumeNode", "Corrected PET")
    before = add_node("vtkMRMLScalarVolumeNode", "Uncorrected PET", corrected)
    for node, name in ((corrected, "corrected"), (before, "uncorrected")):
        put_volume(node, read_volume(folder / f"{name}.nrrd"))
    rows = np.loadtxt(folder / "profiles.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3)).reshape(3, -1, 3)
    chart, lesion = charts.add_chart("Profiles through the lesion", corrected), report["lesion"]["corrected"]
    charts.start_over(chart, "Distance (mm)", report["unit"] or "Activity")
    for n, (axis, (offsets, *lines)) in enumerate(zip(AXES, rows.swapaxes(1, 2))):
        for name, line, size in zip(("before", "after"), lines, (1, 4)):
            charts.add_series(
                chart,
                f"{axis.capitalize()}, {name}",
                offsets,
                line,
                charts.ramp(1 - n / 2),
                line=True,
                size=size,
            )
    return _compared(corrected, before, chart, lesion["peak"], np.array(lesion["centre"]), report)


def _compared(
    after: Node, before: Node, chart: Node, brightest: float, through: np.ndarray, report: Report
) -> Node:
    """The chart holds the result together, since a sequence's proxy takes on the attributes of each item."""
    for node in (before, after):
        set_window(node, 0, brightest)
    for role, node in {
        "Before": before,
        "After": after,
        "Checks": charts.add_checks(report["checks"], chart),
    }.items():
        chart.SetNodeReferenceID(role, node.GetID())
    for name, text in {
        MARK: "1",
        SUMMARY: in_words(report),
        _THROUGH: " ".join(map(str, flipped(through))),
    }.items():
        chart.SetAttribute(name, text)
    return chart


def show_comparison(chart: Node) -> None:
    pair = [chart.GetNodeReference(role) for role in ("Before", "After")]
    grid = volumes_of(pair[0], np.eye(4))[0].grid
    orientation = views.orientations_for(grid)[1] if 1 in grid.shape else "Coronal"
    through = [float(mm) for mm in chart.GetAttribute(_THROUGH).split()]
    views.show(pair, [orientation] * 2, through, [chart, chart.GetNodeReference("Checks")])
