from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk

from application.libraries import SampleDataLogic
from application.user import User
from respmotion.errors import InputError
from respmotion.io.images import read_image_file, read_volume
from respmotion.registration.warping import resampled, warp
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.series import simulate_series
from respmotion.values import DisplacementField, Grid, Volume
from support.dicom import oblique
from support.scenes import add_sequence, outcomes, reopened, shown


@pytest.fixture(scope="module")
def breathing(subject):
    grid = Grid.axial((36, 30, 30), 4, subject.anatomy.dome - [58, 58, 70])
    return simulate_series(SimulateSettings(kind="volumes", volumes=6, noise=0.03), subject, grid)


def as_slicer_warps(node, transform, grid):
    from respmotion_slicer.geometry import put_volume

    target = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    put_volume(target, Volume(np.zeros(grid.shape, np.float32), grid))
    node.SetAndObserveTransformNodeID(transform.GetID())
    return shown(slicer.modules.volumes.logic().ResampleVolumeToReferenceVolume(node, target)).voxels


@pytest.mark.parametrize("hand", [1, -1])
def test_slicer_applying_our_transform_gives_our_warped_image(app, breathing, hand):
    from respmotion_slicer.geometry import put_field, put_volume

    tilted = oblique(3, breathing.series[0].grid)
    grid = Grid(tilted.shape, tilted.origin, tilted.steps * [[hand], [1], [1]])
    moving, nodes = Volume(breathing.series[0].voxels.astype(np.float32), grid), grid.coarsened(30)
    field = DisplacementField(np.random.default_rng(0).normal(0, 2.5, (3, *nodes.shape)), nodes)
    volume, transform = map(
        slicer.mrmlScene.AddNewNodeByClass, ("vtkMRMLScalarVolumeNode", "vtkMRMLGridTransformNode")
    )
    put_volume(volume, moving)
    put_field(transform, field)
    ours, inner = warp(moving, field, grid, sharp=False)[0], np.s_[3:-3, 3:-3, 3:-3]
    assert (
        abs(as_slicer_warps(volume, transform, grid) - ours)[inner].max()
        < 0.5
        < abs(ours - moving.voxels).mean() / 20
    )


def test_three_clicks_show_the_fusion_beside_its_frame(app, tmp_path, monkeypatch):
    from VirtualBreathHoldLib.logic import FusionLogic

    monkeypatch.setattr(FusionLogic, "PHANTOM", replace(FusionLogic.PHANTOM, pixel=7))
    SampleDataLogic.sources["Breathing volumes"](None)
    user = User(app.selected)
    user.wait()
    user.run("Fuse")
    assert user.reads("Fused 10 of them")
    reopened(tmp_path / "scene.mrb")
    assert user.reads("Fused 10 of them")
    fused = user.logic.state.reference("Result")
    reference, checks, chart, fields = map(fused.GetNodeReference, ("Reference", "Checks", "Chart", "Fields"))
    layers = [
        app.manager.sliceWidget(f"RespiratoryMotion{side}").mrmlSliceCompositeNode()
        for side in ("Left", "Right")
    ]
    assert [layer.GetBackgroundVolumeID() for layer in layers] == [reference.GetID(), fused.GetID()]
    fused.GetDisplayNode().SetWindowLevel(321, 123)
    assert (reference.GetDisplayNode().GetWindow(), reference.GetDisplayNode().GetLevel()) == (321, 123)
    assert set(outcomes(checks).values()) == {"Passed"} and not user.warning()
    assert (
        slicer.mrmlScene.GetSingletonNode("RespiratoryMotionTable", "vtkMRMLTableViewNode").GetTableNode()
        is checks
    )
    assert (chart.GetNumberOfPlotSeriesNodes(), fields.GetNumberOfDataNodes()) == (2, 10)


def test_a_sequence_with_a_segmentation_and_a_trace_is_fused_and_its_fields_hold_it_still(
    fuser, breathing, tmp_path
):
    series, grid = breathing.series, breathing.series[0].grid
    proxy = add_sequence(series, series.times)
    ball = (np.linalg.norm(grid.points() - grid.centre + [5, 0, 30], axis=-1) < 30).astype(np.uint8)
    drawn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Liver")
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        ball, drawn, drawn.GetSegmentation().AddEmptySegment(), proxy
    )
    np.savetxt(tmp_path / "belt.csv", np.column_stack([breathing.belt.times, breathing.belt.values]))
    fuser.open_everything()
    entries = {
        "Or in the scene:": proxy.GetName(),
        "Segmentation:": "Liver",
        "Reference:": "3",
        "Frame of the mask:": "3",
    }
    for label, text in (
        entries | {"Breathing trace:": tmp_path / "belt.csv", "Also save in:": tmp_path / "out"}
    ).items():
        fuser.enter(label, text)
    fuser.run("Fuse")
    fused = fuser.logic.state.reference("Result")
    assert np.mean(read_volume(tmp_path / "out/organs.nrrd").voxels != ball) < 0.005
    assert outcomes(fused.GetNodeReference("Checks"))["Does the trace fit the images?"] == "Passed"
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(proxy)
    browser.SetSelectedItemNumber(
        furthest := int(abs(breathing.states[:, 0] - breathing.states[3, 0]).argmax())
    )
    still = as_slicer_warps(proxy, browser.GetProxyNode(fused.GetNodeReference("Fields")), grid)
    before, after = (
        (voxels - shown(fused).voxels)[6:-6, 3:-3, 3:-3].std() for voxels in (series[furthest].voxels, still)
    )
    assert after < 0.4 * before


def test_inputs_are_taken_where_their_transform_puts_them(app, breathing, tmp_path):
    from respmotion_slicer.sources import staged

    proxy, shift = add_sequence(breathing.series), vtk.vtkTransform()
    shift.Translate(1, 2, 3)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetMatrixTransformToParent(shift.GetMatrix())
    proxy.SetAndObserveTransformNodeID(transform.GetID())
    moved = read_image_file(staged(proxy, tmp_path / "a").path).grid
    assert np.allclose(moved.origin - breathing.series[0].grid.origin, (-1, -2, 3))
    transform.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    with pytest.raises(InputError, match="warping transform"):
        staged(proxy, tmp_path / "b")


def test_a_multi_volume_gives_its_frames_and_times(app, breathing, tmp_path):
    from respmotion_slicer.geometry import put_volume
    from respmotion_slicer.sources import staged

    class MultiVolume(slicer.vtkMRMLVectorVolumeNode):
        """The wheel lacks the real class, which also keeps its frames as components."""

    node, frames = MultiVolume(), [volume.voxels for volume in breathing.series]
    put_volume(node, breathing.series[0])
    slicer.util.updateVolumeFromArray(node, np.stack(frames, -1))
    node.GetClassName = lambda: "vtkMRMLMultiVolumeNode"
    node.SetAttribute("MultiVolume.FrameLabels", "500,1000,1500,2000,2500,3000")
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    written = read_image_file(staged(node, tmp_path / "a").path)
    assert np.array_equal(written.frames, frames)
    assert np.allclose(written.times, np.arange(6) / 2)


def test_frames_on_different_grids_are_fused(fuser, breathing):
    frames = list(breathing.series)
    frames[0] = resampled(frames[0], frames[0].grid.coarsened(4.4))
    assert shown(fuser.logic.fuse(add_sequence(frames, breathing.series.times)).wait()).voxels.any()
    assert fuser.reads("Fused 6 of them")


def test_a_lone_volume_and_an_empty_segmentation_are_refused(app, fuser, breathing):
    slicer.util.addVolumeFromArray(np.zeros((3, 3, 3)), name="Lone")
    fuser.enter("Or in the scene:", "Lone")
    fuser.run("Fuse")
    assert app.messages.pop() == "The input is a single volume, and not part of a sequence"
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Nothing")
    fuser.enter("Or in the scene:", add_sequence(breathing.series).GetName())
    fuser.enter("Segmentation:", "Nothing")
    fuser.run("Fuse")
    assert app.messages.pop() == "The segmentation is empty"


def test_a_slice_by_slice_scan_gives_an_isotropic_volume_beside_its_stack(fuser, scan_folder):
    fuser.open_everything()
    fuser.enter("Folder:", scan_folder)
    fuser.enter("Voxel size (mm):", "4")
    fuser.run("Fuse")
    fused = fuser.logic.state.reference("Result")
    assert shown(fused).grid.spacing == pytest.approx([4, 4, 4])
    assert fused.GetNodeReference("Reference").GetName() == "Interpolated slices"
    assert outcomes(fused.GetNodeReference("Checks"))["Do the slices fit the volume?"] == "Passed"
