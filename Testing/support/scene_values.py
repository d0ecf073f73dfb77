"""All that the results in the released scene show. That commit's own code recorded the same, in `scene.npz`."""

import numpy as np
import slicer

from support.scenes import shown

_FRAMES = (0, 21, 47)


def scene_values():
    from ManifoldMotionLib.watcher import watcher
    from respmotion_slicer.geometry import mask_of, points_of

    sorter, fuser = (slicer.util.getModuleLogic(name) for name in ("ManifoldMotion", "VirtualBreathHold"))
    scrubber, plan, tracking = sorter.current, *map(sorter.state.reference, ("Plan", "Tracking"))
    fused, corrected = fuser.state.reference("Result"), sorter.state.reference("Corrected")
    target = points_of(slicer.util.getNode("Lesion"))[0] * (-1, -1, 1)
    values = {"frame": scrubber.frame, "bins": sorter.state["bins"], "summary": scrubber.summary}

    def add_volume(name, volume):
        values[name] = volume.voxels.copy()
        values[f"{name} grid"] = np.vstack([volume.grid.origin, volume.grid.steps])

    def add_chart(name, chart):
        for n in range(chart.GetNumberOfPlotSeriesNodes()):
            table = chart.GetNthPlotSeriesNode(n).GetTableNode()
            points = np.column_stack([slicer.util.arrayFromTableColumn(table, axis) for axis in "xy"])
            values[f"{name} series {n}"] = np.unique(points, axis=0)

    for frame in _FRAMES:
        scrubber.go_to(frame)
        add_volume(f"frame {frame}", shown(scrubber.volume()))
        moving = plan.GetNodeReference("Motion").GetTransformToParent()
        values[f"contour {frame}"] = moving.TransformPoint(target)
    add_chart("signal", scrubber.charts[1])
    add_chart("embedding", scrubber.charts[0])
    add_volume("bin 1", shown(plan.GetNthDataNode(1)))
    add_volume("mip", shown(plan.GetNodeReference("Mip")))
    add_volume("itv", mask_of(plan.GetNodeReference("Itv"), np.eye(4)))

    replay = watcher.follower_of(tracking)
    replay.browser.SetSelectedItemNumber(5)
    add_volume("newest slice", shown(tracking.GetNodeReference("Slice")))
    values["tracked"] = tracking.GetTransformToParent().TransformPoint(target)
    add_chart("trajectory", replay.chart)

    add_volume("fused", shown(fused))
    add_volume("uncertainty", shown(fused.GetNodeReference("Uncertainty")))
    field = fused.GetNodeReference("Fields").GetNthDataNode(2).GetTransformFromParent()
    values["field"] = field.TransformPoint(target)
    checks = fused.GetNodeReference("Checks")
    values["checks"] = [checks.GetCellText(row, 1) for row in range(checks.GetNumberOfRows())]
    add_volume("pet", shown(corrected.GetNodeReference("After")))
    add_chart("profiles", corrected)
    return {name: np.asarray(value) for name, value in values.items()}
