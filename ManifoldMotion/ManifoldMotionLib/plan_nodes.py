"""What `plan` wrote, as nodes beside its bins."""

from pathlib import Path

import numpy as np

from ManifoldMotionLib.mover import add_motion, read_path
from ManifoldMotionLib.scrubber import SUMMARY, Scrubber
from respmotion.io.images import VOLUME_ENDINGS, read_volume
from respmotion.jobs.report import in_words
from respmotion.values import Volume
from respmotion_slicer.charts import add_text_table
from respmotion_slicer.geometry import put_mask, put_volume
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import Node, add_node, copy_window

_VOLUMES = {"exhale": "End-exhale", "inhale": "End-inhale", "mean": "Mean", "mip": "Maximum intensity"}


def add_plan(folder: Path, report: Report, scrubber: Scrubber, bins: Node) -> None:
    def written(name: str) -> Volume:
        return read_volume(folder / (name + VOLUME_ENDINGS[report["settings"]["format"]]))

    parts = {name: add_node("vtkMRMLScalarVolumeNode", title, bins) for name, title in _VOLUMES.items()}
    for name, node in parts.items():
        put_volume(node, written(name))
        copy_window(scrubber.volume(), node)
    titles = {"name": "Bin", "frames": "Slices kept", "gaps": "Positions with no slice"}
    columns = {title: [str(entry[key]) for entry in report["bins"]] for key, title in titles.items()}
    parts["table"] = add_text_table("Data in each bin", columns, bins)
    if "contour" in report:
        for name, title in {"contour": "Moving contour", "itv": "ITV"}.items():
            parts[name] = add_node("vtkMRMLSegmentationNode", title, bins)
            put_mask(parts[name], written(name))
        rows, centre = read_path(folder / "trajectory.csv"), np.array(report["contour"]["centre"])
        parts["motion"] = add_motion(
            folder, ["motion.npz"], scrubber.browser, rows, centre, {"Target": parts["contour"]}
        ).transform
        parts["contour"].SetAndObserveTransformNodeID(parts["motion"].GetID())
    for role, node in parts.items():
        bins.SetNodeReferenceID(role.capitalize(), node.GetID())
    bins.SetAttribute(SUMMARY, in_words(report))
