"""Inputs as Slicer's selectors, its DICOM browser and its DICOM readers hand them over."""

import numpy as np
import pytest
import slicer

from respmotion.errors import InputError
from respmotion.io.images import read_image_file
from respmotion.simulation.export import acquisition_tags
from respmotion.values import Grid, Volume
from support.dicom import AXIAL, write_stack
from support.scenes import add_sequence

_FRAMES = [Volume(np.full(AXIAL.shape, n, np.uint8), AXIAL) for n in range(3)]


def read_staged(node, folder):
    from respmotion_slicer.sources import staged

    return read_image_file(staged(node, folder / "staged").path)


def test_only_the_choice_of_another_source_clears_its_trace(fuser):
    proxy, other = add_sequence(_FRAMES), add_sequence(_FRAMES, name="Other")
    fuser.open_everything()
    fuser.enter("Or in the scene:", "Input shown")
    fuser.enter("Breathing trace:", "/belt.csv")
    proxy.SetName("Input [frame 2]")  # as scrubbing a sequence from DICOM does
    fuser.field("Or in the scene:").fill()
    assert fuser.logic.state["trace"] == "/belt.csv"
    fuser.enter("Or in the scene:", "Input")  # the sequence, in place of its proxy
    assert fuser.logic.state["trace"] == "/belt.csv"
    fuser.enter("Or in the scene:", other.GetName())
    assert fuser.logic.state["trace"] == ""


def test_a_frame_at_inhale_is_not_carried_over_to_other_images(sorter):
    add_sequence(_FRAMES)
    names = ("inhale_frame", "track_inhale_frame", "compound_inhale_frame")
    for name in names:
        sorter.logic.state[name] = "2"
    sorter.open_everything()
    sorter.enter("Or in the scene:", "Input shown")
    sorter.enter("View 0:", "Input shown")
    assert not any(sorter.logic.state[name] for name in names)


def test_deleting_the_chosen_node_chooses_no_other(fuser):
    liver, _ = (slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", n) for n in ("Liver", "Couch"))
    fuser.enter("Segmentation:", "Liver")
    slicer.mrmlScene.RemoveNode(liver)
    assert fuser.logic.state.reference("Mask") is None
    assert fuser.field("Segmentation:").currentText() == "None"


def _at(seconds, **tags):
    return acquisition_tags(seconds) | tags


# Six positions p of twelve images n, and whether the plugin should outbid Slicer's readers.
_SERIES = {
    "sweeps of 1.8 s": (lambda p, n: _at(1.8 * n + 0.3 * p), True),
    "position by position": (lambda p, n: _at(7 * p + 0.5 * n), True),
    "gated by the heart": (lambda p, n: _at(6 * n + p, TriggerTime=600 + n % 3), True),
    "trigger times from the start": (lambda p, n: _at(3 * n + p / 2, TriggerTime=3000 * n), True),
    "across midnight": (lambda p, n: {"AcquisitionTime": _clock(86390 + 1.8 * n + 0.3 * p)}, True),
    "cardiac cine": (lambda p, n: _at(12 * p + n, TriggerTime=70 * n), False),
    "cardiac cine with no trigger times": (lambda p, n: _at(15 * p + 0.08 * n), False),
    "multi-echo": (lambda p, n: _at(12 * p + n, EchoTime=2.3 * (n + 1)), False),
    "T1 map": (lambda p, n: _at(12 * p + n, InversionTime=100 * n), False),
    "contrast study": (lambda p, n: _at(6 * n + p, ContrastBolusAgent="Gadobutrol"), False),
    "contrast study with no agent named": (lambda p, n: _at(20 * n + 0.6 * p), False),
    "fMRI": (lambda p, n: _at(2 * n + p / 3, ScanningSequence="EP"), False),
    "a time for each sweep": (lambda p, n: _at(2 * n), False),
    "no times": (lambda p, n: {}, False),
}


def _clock(seconds):
    return f"{seconds // 3600 % 24:02.0f}{seconds // 60 % 60:02.0f}{seconds % 60:06.3f}"


@pytest.mark.parametrize("series", _SERIES)
def test_the_dicom_plugin_outbids_slicer_only_for_breathing_slices(app, tmp_path, series):
    tags, ours = _SERIES[series]
    write_stack(tmp_path, Grid.axial((6, 2, 2), 5), samples=12, tags=tags)
    plugin = slicer.modules.dicomPlugins["ManifoldMotionSliceScanPlugin"]()
    (loadable,) = plugin.examineForImport([app.database.add(tmp_path)])
    assert loadable.confidence > 1 if ours else 0 < loadable.confidence < 0.4


@pytest.mark.parametrize("tag", ["AcquisitionTime", "EchoTime"])
def test_a_sequence_from_dicom_has_its_times_in_attributes(app, tmp_path, tag):
    from respmotion_slicer.scene import sequence_of

    sequence = sequence_of(add_sequence(_FRAMES))
    sequence.SetAttribute("MultiVolume.FrameLabels", "0.0,400.0,900.0")
    sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", tag)
    sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    times = read_staged(sequence, tmp_path).times
    assert times is None if tag == "EchoTime" else times == pytest.approx([0, 0.4, 0.9])


def test_a_cine_from_dicom_has_a_time_in_each_frame(app, tmp_path):
    from respmotion_slicer.scene import sequence_of

    sequence = sequence_of(add_sequence(_FRAMES))
    for n in range(3):
        sequence.GetNthDataNode(n).SetAttribute("DICOM.triggerTime", str(50 + 250 * n))
    assert read_staged(sequence, tmp_path).times == pytest.approx([0, 0.25, 0.5])


def _pictures(frames):
    """As Slicer loads a clip of ultrasound, or PNG and TIFF files: with made-up axes, from the origin."""
    sequence, item = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode"),
        slicer.vtkMRMLVectorVolumeNode(),
    )
    item.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
    for number, frame in enumerate(frames):
        slicer.util.updateVolumeFromArray(item, frame)
        sequence.SetDataNodeAtValue(item, str(number))
    return sequence


def test_ultrasound_in_colour_is_read_as_grey_and_with_no_orientation(app, tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (3, 1, 6, 8), np.uint8)
    colour = np.repeat(grey[..., None], 3, -1)
    colour[0, 0, 0, 0], grey[0, 0, 0, 0] = (200, 100, 0), 119
    written = read_staged(_pictures(colour), tmp_path)
    assert np.allclose(written.frames, grey, atol=[[[[1] + [0] * 7]]])
    assert not written.grid.oriented


def test_a_sequence_of_displacement_fields_is_refused(app, tmp_path):
    with pytest.raises(InputError, match="holds vectors"):
        read_staged(_pictures(np.zeros((2, 4, 4, 4, 3), np.float32)), tmp_path)
