"""Frames of a reconstruction as a real sequence."""

import slicer

from ManifoldMotionLib.scrubber import Scrubber
from respmotion.errors import InputError
from respmotion.reconstruction.bins import sort_into_bins
from respmotion.settings.base import parse_frames
from respmotion.settings.reconstruct import BinSettings, ExportSettings
from respmotion_slicer.geometry import put_volume
from respmotion_slicer.messages import warning_in
from respmotion_slicer.scene import UNRELIABLE_MARK, Node, add_in_new_folder, browse, copy_window
from respmotion_slicer.tasks import Progress, Steps
from respmotion_slicer.timeline import index_values

_MOST_BYTES = 4e9


def exported_sequence(scrubber: Scrubber, settings: BinSettings) -> Steps[Node]:
    result, frames = scrubber.result, settings.frames if isinstance(settings, ExportSettings) else None
    numbers = sorted(parse_frames(frames, len(result))) if frames else []
    series = (
        result.frames(numbers)
        if frames
        else sort_into_bins(result, settings.bins, settings.binning).volumes()
    )
    if (size := len(series) * series[0].voxels.nbytes) > _MOST_BYTES:
        raise InputError(
            f"{len(series)} frames need {size / 1e9:.1f} GB of memory; export fewer, or to files"
        )
    sequence = add_in_new_folder("vtkMRMLSequenceNode", "4D MRI frames" if frames else "Breathing bins")
    if warning_in(scrubber.summary):
        sequence.SetAttribute(UNRELIABLE_MARK, "1")
    values = (
        index_values(sequence, numbers, series.times)
        if frames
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
    copy_window(scrubber.volume(), browse(sequence))
    return sequence
