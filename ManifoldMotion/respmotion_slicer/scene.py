"""Adding nodes to the scene."""

from typing import Any

import slicer

from respmotion_slicer.filing import file_beside, file_in_new_folder

type Node = Any  # MRML's classes carry no type information
SERIES_KINDS = ("vtkMRMLSequenceNode", "vtkMRMLScalarVolumeNode", "vtkMRMLMultiVolumeNode")
UNRELIABLE_MARK = "RespiratoryMotion.Unreliable"  # on a sequence made from a result that failed a check
MASK_KINDS = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode")


def add_node(kind: str, name: str, beside: Node | None = None) -> Node:
    """`beside` another node, it joins that one's folder in the Data module."""
    node = slicer.mrmlScene.AddNewNodeByClass(kind, slicer.mrmlScene.GenerateUniqueName(name))
    if beside:
        file_beside(node, beside)
    return node


def add_in_new_folder(kind: str, name: str) -> Node:
    node = add_node(kind, name)
    file_in_new_folder(node)
    return node


def set_window(node: Node, low: float, high: float) -> None:
    """Fixed, since an automatic window would flicker from frame to frame."""
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(float(low), float(high))


def copy_window(source: Node | None, target: Node) -> None:
    if display := source and source.GetDisplayNode():
        set_window(target, display.GetWindowLevelMin(), display.GetWindowLevelMax())


def browser_of(sequence: Node) -> Node | None:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def sequence_of(node: Node) -> Node | None:
    """The node itself, or the sequence that it is the proxy of."""
    if node.IsA("vtkMRMLSequenceNode"):
        return node
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(node)
    return browser.GetSequenceNode(node) if browser else None


def browse(sequence: Node, browser: Node | None = None) -> Node:
    """Gives the proxy that shows the sequence's current item, in `browser` or in a new one."""
    browser = browser or add_node("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} player", sequence)
    browser.AddSynchronizedSequenceNode(sequence)
    browser.SetSelectedItemNumber(max(browser.GetSelectedItemNumber(), 0))
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence)
