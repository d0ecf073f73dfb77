"""A fusion as nodes. The fused volume refers to all the others, as docs/formats.md describes."""

import csv
from pathlib import Path

import numpy as np
import slicer

from respmotion.io.images import VOLUME_ENDINGS, read_field, read_volume
from respmotion_slicer import charts, views
from respmotion_slicer.geometry import flipped, put_field, put_volume, volumes_of
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import (
    Node,
    add_in_new_folder,
    add_node,
    browse,
    browser_of,
    sequence_of,
    set_window,
)
from respmotion_slicer.state import Source
from respmotion_slicer.timeline import index_values

MARK = "RespiratoryMotion.Fusion"  # its value is the format version
SUMMARY = "RespiratoryMotion.Summary"
_MANY_FRAMES = 200  # from which the chart's markers are small
_QUESTIONS = {
    "Folding": "Is tissue kept from folding?",
    "Inverse consistency": "Does the motion reverse?",
    "Boundary agreement": "Do organ edges line up?",
    "Residual": "Do aligned frames look alike?",
    "Contrast": "Does the contrast hold?",
    "Trace fits the images": "Does the trace fit the images?",
    "Slices agree": "Do the slices fit the volume?",
    "Coverage": "Do the slices cover the volume?",
    "Held state": "Is the held state known?",
    "Convergence": "Did the solvers finish?",
}


def add_result(folder: Path, report: Report, summary: str, source: Source) -> Node:
    ending = VOLUME_ENDINGS[report["settings"]["format"]]
    held, alone, doubt = (
        read_volume(folder / (name + ending)) for name in ("breathhold", "reference", "uncertainty")
    )
    fused = add_in_new_folder("vtkMRMLScalarVolumeNode", "Virtual breath-hold")
    of_slices = "positions" in report["inputs"]
    names = ("Interpolated slices" if of_slices else "Reference frame", "Uncertainty")
    reference, uncertainty = (add_node("vtkMRMLScalarVolumeNode", name, fused) for name in names)
    window = np.percentile(held.voxels[::2, ::2, ::2], [0.5, 99.5])
    for node, volume, limits in (
        (fused, held, window),
        (reference, alone, window),
        (uncertainty, doubt, (0, doubt.voxels.max())),
    ):
        put_volume(node, volume)
        set_window(node, *limits)
    parts = {
        "Reference": reference,
        "Uncertainty": uncertainty,
        "Chart": _chart(folder, report["left_out"], fused),
        "Checks": charts.add_checks(report["checks"], fused, _QUESTIONS),
    }
    if not of_slices:
        parts["Fields"] = _fields(folder, report["inputs"]["frames"], fused, source)
    for role, node in parts.items():
        fused.SetNodeReferenceID(role, node.GetID())
    fused.SetAttribute(SUMMARY, summary)
    fused.SetAttribute(MARK, "1")
    return fused


def _chart(folder: Path, left_out: list[int], fused: Node) -> Node:
    rows = list(csv.DictReader((folder / "weights.csv").read_text().splitlines()))
    frames, signal, weights = (
        np.array([row[name] for row in rows], float) for name in ("frame", "signal", "weight")
    )
    size = 9 if len(frames) < _MANY_FRAMES else 3
    chart = charts.add_chart("Breathing signal and weights", fused)
    charts.start_over(chart, "Frame", "Depth of breath; weight")
    charts.add_series(chart, "Breathing signal", frames, signal, charts.GREY, line=True)
    charts.add_series(
        chart, "Weight, of the largest", frames, weights / weights.max(), charts.BLUE, size=size
    )
    if left_out:
        charts.add_series(chart, "Left out", frames[left_out], signal[left_out], charts.RED, size=size + 3)
    return chart


def _fields(folder: Path, count: int, fused: Node, source: Source) -> Node:
    """A sequence of transforms, which plays along with the input if that is a sequence too."""
    fields, item = (
        add_node("vtkMRMLSequenceNode", "Motion to the breath-hold", fused),
        slicer.vtkMRMLGridTransformNode(),
    )
    frames = sequence_of(source) if isinstance(source, slicer.vtkMRMLNode) and source.GetScene() else None
    values = index_values(fields, range(count), None)
    if frames := frames if frames and frames.GetNumberOfDataNodes() == count else None:
        fields.SetIndexName(frames.GetIndexName())
        fields.SetIndexUnit(frames.GetIndexUnit())
        fields.SetIndexType(frames.GetIndexType())
        values = [frames.GetNthIndexValue(n) for n in range(count)]
    for number, value in enumerate(values):
        put_field(item, read_field(folder / f"fields/{number:03}.nrrd"))
        fields.SetDataNodeAtValue(item, value)
    browse(fields, frames and browser_of(frames))
    return fields


def show(fused: Node) -> None:
    grid = volumes_of(fused, np.eye(4))[0].grid
    orientation = views.orientations_for(grid)[1] if 1 in grid.shape else "Coronal"
    below = [fused.GetNodeReference(role) for role in ("Chart", "Checks")]
    views.show(
        [fused.GetNodeReference("Reference") or fused, fused],
        [orientation] * 2,
        flipped(grid.centre).tolist(),
        below,
    )
