"""Layouts, slice views, charts and the Data module, where the application does more than it is told."""

import os
import subprocess
import sys

import numpy as np
import pytest
import slicer

from support.checkout import ROOT
from support.scenes import all_series, points, reopened

# Views are made once a process, so these run in one of their own. The extension is loaded late, as by a drop.
_WITHOUT_THE_EXTENSION = """
import sys, numpy, slicer
from pathlib import Path
from application.app import qSlicerApplication
from application.pythonqt import faults
from support.checkout import MODULE_FOLDERS
from support.scenes import open_released_scene
app = qSlicerApplication(Path.cwd(), [])
sys.excepthook = sys.__excepthook__
def views():
    return [node.GetSingletonTag() for node in app.manager.logic.GetViewNodes()]
"""
_SCRIPTS = {
    "a scene opens with its views after a drop": """
app.load_modules(MODULE_FOLDERS)
open_released_scene()
assert "RespiratoryMotionLeft" in views()
""",
    "a scene has views without the extension, and ours with it": """
assert slicer.mrmlScene.ReadFromMRB(str(Path.cwd() / "scene.mrb"))
assert "Red" in views()
app.load_modules(MODULE_FOLDERS)
assert "RespiratoryMotionTable" in views()
""",
    "the first result is cut where we ask": """
app.load_modules(MODULE_FOLDERS)
from respmotion_slicer.views import show
volume = slicer.util.addVolumeFromArray(numpy.ones((40, 40, 40)))
show([volume, volume], ["Coronal", "Axial"], (5, 17, 23), [None, None])
app.processEvents()
cuts = [app.manager.sliceWidget("RespiratoryMotion" + side).mrmlSliceNode() for side in ("Left", "Right")]
assert [abs(cut.GetSliceOffset()) for cut in cuts] == [17, 23]
""",
}


@pytest.mark.parametrize("claim", _SCRIPTS)
def test_in_a_new_application(request, app, tmp_path, claim):
    if "scene.mrb" in _SCRIPTS[claim]:
        request.getfixturevalue("released")
        assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    script = _WITHOUT_THE_EXTENSION + _SCRIPTS[claim] + "assert not faults, faults"
    env = os.environ | {"PYTHONPATH": str(ROOT / "Testing")}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_scene_keeps_whichever_layout_it_was_saved_with(app, released, tmp_path):
    layout = app.manager.logic.GetLayoutNode()
    ours = layout.GetViewArrangement()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "ours.mrb"))
    app.manager.setLayout(layout.SlicerLayoutOneUpRedSliceView)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "red.mrb"))
    for name, number in (("ours", ours), ("red", layout.SlicerLayoutOneUpRedSliceView)):
        slicer.mrmlScene.Clear()
        assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / f"{name}.mrb"))
        assert layout.GetViewArrangement() == number


def test_each_click_goes_to_its_own_frame_with_no_panel_open(app, released):
    from ManifoldMotionLib.watcher import watcher

    (scrubber,) = (follower for follower in watcher.followers if hasattr(follower, "result"))
    scrubber.show()
    *bands, cursor = all_series(scrubber.charts[0])
    view = app.manager.plotWidget(0).plotView()
    for band in [*bands, *reversed(bands)]:
        view.click(band, 1)
        assert scrubber.frame == points(band, "frame")[1]
    scrubber.go_to(3)
    view.click(None, 0)
    view.click(cursor, 0)
    assert scrubber.frame == 3


def test_no_series_has_a_single_point(released, sorter):
    from respmotion_slicer import charts

    charts.add_series(sorter.logic.current.charts[1], "Lone", np.ones(1), np.ones(1), charts.RED)
    sorter.enter("Colour by:", "Slice position")
    sorter.logic.current.go_to(7)
    tables = [series.GetTableNode() for series in slicer.util.getNodesByClass("vtkMRMLPlotSeriesNode")]
    assert min(table.GetNumberOfRows() for table in tables) == 2
    cursor = all_series(sorter.logic.current.charts[1])[1]
    assert points(cursor, "y") == pytest.approx([sorter.logic.current.result.signal[7]] * 2)


@pytest.mark.parametrize("since", ["shown", "reopened"])
def test_deleting_another_volume_leaves_the_fusion_beside_its_frame(app, released, fuser, tmp_path, since):
    fuser.click("Show side by side")
    if since == "reopened":
        reopened(tmp_path / "scene.mrb")
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("Mean"))
    fused = fuser.logic.state.reference("Result")
    sides = (app.manager.sliceWidget(f"RespiratoryMotion{side}") for side in ("Left", "Right"))
    shown = [side.mrmlSliceCompositeNode().GetBackgroundVolumeID() for side in sides]
    assert shown == [fused.GetNodeReferenceID("Reference"), fused.GetID()]


def test_deleting_a_results_folder_spares_what_was_drawn_on_it(released, sorter):
    from respmotion_slicer.scene import add_in_new_folder, add_node

    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    new = add_node("vtkMRMLScalarVolumeNode", "Part", add_in_new_folder("vtkMRMLTableNode", "New result"))
    # The released scene has its 'Tumour' in the reconstruction's folder already.
    for volume in (new, sorter.logic.current.volume(), slicer.util.getNode("End-exhale")):
        folder = tree.GetItemParent(tree.GetItemByDataNode(volume))
        drawn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Drawn")
        tree.SetItemParent(tree.CreateItem(tree.GetSceneItemID(), drawn), folder)  # as Segment Editor does
        tree.RemoveItem(folder)
        assert drawn.GetScene() and not volume.GetScene()
    left = {node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
    assert left == {"Drawn", "Tumour"}
