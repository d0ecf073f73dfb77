"""A reconstruction as nodes. Its browser refers to all the others, as docs/formats.md describes."""

from pathlib import Path

import numpy as np
import slicer

from ManifoldMotionLib.embedding import ChartSettings, draw_embedding, draw_signal
from ManifoldMotionLib.scrubber import FORMAT_VERSION, SUMMARY, result_in
from ManifoldMotionLib.watcher import MARK
from respmotion.jobs.output import REPORT
from respmotion.reconstruction.store import is_stored
from respmotion_slicer.charts import add_chart
from respmotion_slicer.folders import keep_files
from respmotion_slicer.geometry import put_volume
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import Node, add_in_new_folder, add_node, set_window
from respmotion_slicer.timeline import add_timeline


def add_result(folder: Path, report: Report, summary: str) -> Node:
    first = add_in_new_folder("vtkMRMLScalarVolumeNode", f"4D MRI ({report['method']})")
    name = first.GetName()
    data = add_node("vtkMRMLScalarVolumeNode", f"{name} data, not an image", first)
    # With its report, so that Plan, Export and PET inherit any failed check.
    keep_files(data, folder, [*filter(is_stored, report["files"]), REPORT])
    result = result_in(data)
    browser = add_timeline(name, range(len(result)), result.scan.timing.slice_times, first)
    for stack, layout in enumerate(result.scan.stacks):
        node = (
            add_node("vtkMRMLScalarVolumeNode", f"{name} {layout.grid.orientation}", first)
            if stack
            else first
        )
        volume = result.frame(0, stack)
        put_volume(node, volume)
        set_window(node, *np.percentile(volume.voxels, [0.5, 99.5]))
        browser.SetNodeReferenceID(f"Volume{stack}", node.GetID())
    embedding, signal = add_chart("Embedding", first), add_chart("Breathing signal", first)
    draw_embedding(embedding, result, ChartSettings())
    draw_signal(signal, result)
    with slicer.util.NodeModify(browser):
        for role, node in {"Data": data, "EmbeddingChart": embedding, "SignalChart": signal}.items():
            browser.SetNodeReferenceID(role, node.GetID())
        browser.SetAttribute(SUMMARY, summary)
        browser.SetAttribute(MARK, str(FORMAT_VERSION))
    return browser
