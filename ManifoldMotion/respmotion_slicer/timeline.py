"""A browser over empty items, so that Slicer's play and seek widgets drive frames that are built on demand."""

import numpy as np
import slicer

from respmotion_slicer.scene import Node, add_node, browse, browser_of


def index_values(
    sequence: Node, numbers: range | list[int], times: np.ndarray | None, name: str = "frame"
) -> list[str]:
    """Times where the frames have their own. Slicer takes values within a millisecond for the same."""
    timed = times is not None and bool((np.diff(times) > 0.002).all())
    sequence.SetIndexName("time" if timed else name)
    sequence.SetIndexUnit("s" if timed else "")
    return [f"{time:.3f}" for time in times] if timed and times is not None else list(map(str, numbers))


def add_timeline(name: str, frames: range, times: np.ndarray | None, beside: Node) -> Node:
    sequence, item = (
        add_node("vtkMRMLSequenceNode", f"{name} timeline", beside),
        slicer.vtkMRMLScriptedModuleNode(),
    )
    with slicer.util.NodeModify(sequence):
        for value in index_values(sequence, frames, times):
            sequence.SetDataNodeAtValue(item, value)
    browse(sequence)
    browser = browser_of(sequence)
    assert browser
    if times is not None and np.ptp(times):
        browser.SetPlaybackRateFps(round(max((len(frames) - 1) / float(np.ptp(times)), 1), 1))
    return browser
