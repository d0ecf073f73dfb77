"""Frames of a reconstruction as a real sequence."""

import slicer

from ManifoldMotionLib.scrubber import Scrubber
from respmotion.errors import InputError
from respmotion.reconstruction.bins import typical_frames
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import ExportSettings
from respmotion_slicer.geometry import put_volume
from respmotion_slicer.scene import Node, add_in_new_folder, browse, set_window
from respmotion_slicer.tasks import Progress, Steps
from respmotion_slicer.timeline import index_values

_MOST_BYTES = 4e9


def exported_sequence(scrubber: Scrubber, settings: ExportSettings) -> Steps[Node]:
    result = scrubber.result
    numbers = (
        sorted(parse_frames(settings.frames, len(result)))
        if settings.frames
        else typical_frames(result, settings.bins)
    )
    series = result.frames(numbers)
    if (size := len(series) * series[0].voxels.nbytes) > _MOST_BYTES:
        raise InputError(
            f"{len(series)} frames need {size / 1e9:.1f} GB of memory; export fewer, or to files"
        )
    sequence = add_in_new_folder(
        "vtkMRMLSequenceNode", "4D MRI frames" if settings.frames else "Breathing bins"
    )
    values = (
        index_values(sequence, numbers, series.times)
        if settings.frames
        else index_values(sequence, range(len(series)), None, "bin")
    )
    item = slicer.vtkMRMLScalarVolumeNode()
    try:
        for number, value in enumerate(values):
            yield Progress("Building frames", 100 * number // len(values))
            put_volume(item, series[number])
            sequence.SetDataNodeAtValue(item, value)
    except BaseException:
        tree = slicer.mrmlScene.GetSubjectHierarchyNode()
        tree.RemoveItem(tree.GetItemParent(tree.GetItemByDataNode(sequence)))
        raise
    proxy, shown = browse(sequence), scrubber.volume()
    if display := shown and shown.GetDisplayNode():
        set_window(proxy, display.GetWindowLevelMin(), display.GetWindowLevelMax())
    return sequence
