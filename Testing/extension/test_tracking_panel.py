import numpy as np
import pytest
import slicer

from support.scans import ball
from support.scenes import reopened, shown


@pytest.mark.parametrize("kind", ["points", pytest.param("segment", marks=pytest.mark.slow)])
def test_a_target_moves_with_the_scan_also_in_a_saved_scene(
    app, sorter, simulated, scan_folder, tmp_path, kind
):
    from ManifoldMotionLib.watcher import watcher
    from respmotion_slicer.geometry import flipped, put_mask, put_points
    from respmotion_slicer.scene import add_node

    lesion, scan = simulated.subject.anatomy.lesion, simulated.scan
    if kind == "points":
        put_points(own := add_node("vtkMRMLMarkupsFiducialNode", "Tumour"), lesion[None])
    else:
        put_mask(own := add_node("vtkMRMLSegmentationNode", "Tumour"), ball(scan.stacks[0].grid, lesion, 7))
    sorter.enter("Folder:", scan_folder)
    sorter.open_everything()
    sorter.enter("Target:", "Tumour")
    sorter.run("Track")
    assert sorter.reads("Followed 180 slices") and own.GetParentTransformNode() is None
    reopened(tmp_path / "scene.mrb")
    replay, true = (
        watcher.follower_of(sorter.logic.state.reference("Tracking")),
        simulated.subject.trajectory(lesion, simulated.states),
    )
    frame = 60 + int(abs(simulated.states[60:, 0] - 1).argmin())
    replay.show()
    trajectory = replay.chart.GetNthPlotSeriesNode(2)
    app.manager.plotWidget(0).plotView().click(trajectory, frame - 60)
    assert sorter.reads(f"Confidence in frame {frame}")
    moving = replay.transform.GetNodeReference("Target").GetParentTransformNode()
    arrived = flipped(np.array(moving.GetTransformToParent().TransformPoint(flipped(lesion))))
    assert abs(arrived - true[frame])[2] < 2 < 10 < abs(true[frame] - lesion)[2]
    charted = slicer.util.arrayFromTableColumn(trajectory.GetTableNode(), "y")[frame - 60]
    assert charted == pytest.approx(arrived[2] - lesion[2], abs=0.5)
    bound = replay.chart.GetNthPlotSeriesNode(3)
    bound_mm = slicer.util.arrayFromTableColumn(bound.GetTableNode(), "y")[frame - 60]
    assert bound.GetName() == "Error bound" and sorter.reads(f"Error bound: {bound_mm:.1f} mm")
    newest = shown(replay.transform.GetNodeReference("Slice"))
    assert np.array_equal(newest.voxels, scan.slice_at(frame).voxels)
    left = app.manager.sliceWidget("RespiratoryMotionLeft").mrmlSliceNode()
    assert left.GetSliceToRAS().GetElement(1, 3) == pytest.approx(-newest.grid.centre[1], abs=0.1)
