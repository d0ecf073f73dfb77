import gc
import shutil
import weakref

import numpy as np
import pytest
import slicer
from PySide6.QtWidgets import QSlider

import respmotion
from application.libraries import SampleDataLogic
from application.user import User
from respmotion.io.images import read_image_file
from respmotion.simulation.export import write_scan
from respmotion.values import Volume
from support.dicom import write_stack
from support.scans import ball, with_noise_at
from support.scenes import add_sequence, all_series, children, points, reopened, shown


def aligned(user, folder, method=None):
    user.enter("Folder:", folder)
    if method:
        user.enter("Method:", method)
    user.run("Align")
    return user.logic.current


def test_from_a_folder_to_scrubbing_gives_what_the_backend_gives(app, sorter, scan_folder):
    sorter.enter("Folder:", scan_folder)
    sorter.wait()
    assert sorter.reads("6 positions x 40 samples; a time for each slice")
    sorter.run("Align")
    scrubber, expected = sorter.logic.current, respmotion.reconstruct(respmotion.read_scan(scan_folder))
    nodes, display = slicer.mrmlScene.GetNumberOfNodes(), scrubber.volume().GetDisplayNode()
    window = display.GetWindow()
    for frame in (17, 239, 0, 170):
        sorter.window.findChild(QSlider).setValue(frame)
        assert np.array_equal(shown(scrubber.volume()).voxels, expected.frame(frame).voxels)
        signal = scrubber.charts[1]
        x, y = (points(all_series(signal)[-1], axis)[0] for axis in "xy")
        assert y == pytest.approx(expected.signal[frame])
        assert signal.GetXAxisRange()[0] <= x <= signal.GetXAxisRange()[1]
    assert sorter.reads(f"Error bound: {expected.bound_mm[170]:.1f} mm")
    sorter.click("Next")
    assert (scrubber.frame, slicer.mrmlScene.GetNumberOfNodes(), display.GetWindow()) == (171, nodes, window)
    assert shown(scrubber.volume()).grid.matches(expected.frame(0).grid)
    left = app.manager.sliceWidget("RespiratoryMotionLeft")
    assert left.mrmlSliceCompositeNode().GetBackgroundVolumeID() == scrubber.volume().GetID()
    assert left.mrmlSliceNode().GetOrientation() == "Sagittal"  # across coronal slices
    assert not any("Anna" in (node.GetName() or "") for node in slicer.mrmlScene.GetNodes())


def test_the_charts_follow_their_choices_and_a_click_goes_to_its_frame(app, sorter, scan_folder):
    scrubber = aligned(sorter, scan_folder, "sga-sim")
    for label, text in {"Colour by:": "Slice position", "Up:": "3", "Group:": "4"}.items():
        sorter.enter(label, text)
    fourth, fifth, cursor = all_series(scrubber.charts[0])
    assert (fourth.GetName(), fifth.GetName()) == ("Position 4", "Position 5")
    assert np.array_equal(points(fifth, "y"), scrubber.result.embeddings[4].points[40:, 2])
    embedding, signal = (app.manager.plotWidget(n).plotView() for n in (0, 1))
    embedding.click(fifth, 7)
    assert scrubber.frame == scrubber.result.scan.positions[5].frames[7]
    assert points(cursor, "y")[0] == points(fifth, "y")[7]
    signal.click(all_series(scrubber.charts[1])[0], 33)
    embedding.click(None, 0)
    embedding.click(cursor, 0)
    assert scrubber.frame == 33


@pytest.mark.parametrize("panel_is_open", [True, False])
def test_a_saved_scene_scrubs_without_the_scan(app, sorter, scan_folder, tmp_path, panel_is_open):
    scrubber = aligned(sorter, shutil.copytree(scan_folder, tmp_path / "scan"), "sga-nn")
    scrubber.go_to(50)
    expected = [scrubber.result.frame(n).voxels for n in (50, 99)]
    shutil.rmtree(tmp_path / "scan")
    if not panel_is_open:
        app.unload("ManifoldMotion")
    reopened(tmp_path / "scene.mrb")
    (browser,) = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    assert np.array_equal(shown(browser.GetNodeReference("Volume0")).voxels, expected[0])
    browser.SetSelectedItemNumber(99)
    assert np.array_equal(shown(browser.GetNodeReference("Volume0")).voxels, expected[1])
    user = User(app.panel("ManifoldMotion"))
    assert user.field("Method:").currentText() == "sga-nn"
    assert user.window.findChild(QSlider).value() == 99
    app.manager.plotWidget(1).plotView().click(all_series(user.logic.current.charts[1])[0], 5)
    assert browser.GetSelectedItemNumber() == 5


def test_frames_are_exported_to_a_sequence_and_to_files(app, sorter, small_scan_folder, tmp_path):
    result = aligned(sorter, small_scan_folder).result
    sorter.open_everything()
    sorter.enter("Frames:", "10:40:10")
    sorter.run("Export to a sequence")
    assert sorter.reads("holds 3 volumes")
    sequence = slicer.util.getNodesByClass("vtkMRMLSequenceNode")[-1]
    expected = [result.frame(n).voxels for n in (10, 20, 30)]
    assert np.array_equal([shown(sequence.GetNthDataNode(n)).voxels for n in range(3)], expected)
    sorter.enter("Output folder:", tmp_path / "out")
    sorter.run("Export to files")
    assert np.array_equal(read_image_file(tmp_path / "out/volumes.seq.nrrd").frames, expected)
    sorter.run("Export to files")
    assert app.messages.pop().endswith("already exists; name another folder")


@pytest.mark.slow
def test_a_frame_of_low_confidence_is_named_in_the_panel_and_the_chart(sorter, simulated, tmp_path):
    write_scan(tmp_path / "scan", with_noise_at(simulated.scan, [77]), 8)
    scrubber = aligned(sorter, tmp_path / "scan")
    scrubber.go_to(77)
    assert sorter.reads("LOW")
    assert 77 in points(all_series(scrubber.charts[1])[1], "frame")
    scrubber.go_to(int(scrubber.result.confidence.argmax()))
    assert not sorter.reads("LOW")


def test_a_contour_moves_with_the_scan_also_in_a_saved_scene(app, sorter, simulated, scan_folder, tmp_path):
    from respmotion_slicer.geometry import flipped, mask_of, put_mask
    from respmotion_slicer.scene import add_node

    scrubber = aligned(sorter, scan_folder)
    path = simulated.subject.trajectory(simulated.subject.anatomy.lesion, simulated.states)
    exhale, inhale = np.argsort(simulated.states[:, 0])[[20, -20]].tolist()
    put_mask(
        add_node("vtkMRMLSegmentationNode", "Tumour"),
        ball(scrubber.result.scan.stacks[0].grid, path[exhale], 7),
    )
    scrubber.go_to(exhale)
    sorter.open_everything()
    sorter.enter("Contour:", "Tumour")
    sorter.enter("Also save in:", tmp_path / "plan")
    sorter.field("DICOM:").setChecked(True)
    sorter.run("Prepare for planning")
    assert sorter.reads("head-foot") and len(list(tmp_path.glob("plan/dicom/*"))) == 10
    itv = mask_of(sorter.logic.state.reference("Plan").GetNodeReference("Itv"), np.eye(4))
    assert all(itv.voxels[*itv.grid.to_indices(path[n]).round().astype(int)] for n in (exhale, inhale))
    reopened(tmp_path / "scene.mrb")
    sorter.logic.current.go_to(inhale)
    motion = sorter.logic.state.reference("Plan").GetNodeReference("Contour").GetParentTransformNode()
    arrived = motion.GetTransformToParent().TransformPoint(flipped(path[exhale]))
    assert (
        np.linalg.norm(arrived - flipped(path[inhale])) < 2 < 8 < np.linalg.norm(path[inhale] - path[exhale])
    )
    bound = all_series(motion.GetNodeReference("Chart"))[3]
    written = np.genfromtxt(tmp_path / "plan/trajectory.csv", delimiter=",", names=True)
    assert bound.GetName() == "Error bound" and points(bound, "y") == pytest.approx(
        written["bound_mm"], abs=1e-3
    )


def test_a_range_of_frames_is_kept_for_that_scan_alone(sorter, scan_folder, tmp_path):
    sorter.open_everything()
    sorter.enter("Folder:", scan_folder)
    sorter.enter("Frames to keep:", "120:")
    sorter.wait()
    assert sorter.reads("6 positions x 20 samples")
    sorter.enter("Method:", "sam")
    sorter.run("Align")
    assert len(sorter.logic.current.result) == 120
    sorter.enter("Folder:", tmp_path)
    assert sorter.field("Frames to keep:").text() == ""


def test_one_click_hands_the_bins_to_the_breath_hold(app, released, sorter):
    sorter.open_everything()
    assert sorter.field("Contour's bin:").currentText() == ""  # a setting with no default
    sorter.enter("Bins:", 5)
    sorter.run("Fuse the bins in Virtual Breath-Hold")
    fuser = User(app.selected)
    fuser.run("Fuse")
    assert fuser.reads("5 frames")


def test_a_missing_package_is_offered_and_cannot_replace_slicers_own(app, monkeypatch):
    from respmotion_slicer.installs import offer

    assert offer("numpy", "This")
    assert not offer("absent_package", "This")
    assert not app.installs
    monkeypatch.setattr(app, "answer", True)
    offer("absent_package", "This")
    words, constraints = app.installs.pop()
    assert (words[0], words[2:]) == ("-c", ["absent_package"])
    assert f"numpy=={np.__version__}" in constraints.splitlines()
    assert len(app.messages) == 2
    app.messages.clear()


@pytest.mark.parametrize("one_slice_a_frame", [False, True])
def test_a_sequence_in_the_scene_is_a_scan(sorter, simulated, one_slice_a_frame):
    scan = simulated.scan
    if one_slice_a_frame:
        pairs = zip(scan.position_of, scan.sample_of)
        add_sequence(
            [Volume(scan.positions[p].images[[n]], scan.positions[p].plane) for p, n in pairs],
            scan.timing.times,
        )
    else:
        add_sequence([scan.unsorted(frame) for frame in range(0, 240, 6)])
    sorter.enter("Or in the scene:", "Input")
    sorter.enter("Method:", "sam")
    sorter.run("Align")
    found = sorter.logic.current.result.scan
    assert np.array_equal(found.positions[4].images, scan.positions[4].images)
    assert found.timing.kind == ("per-slice" if one_slice_a_frame else "none")


def test_the_dicom_plugin_claims_slice_scans_only_and_hands_them_over(app, scan_folder, tmp_path):
    write_stack(tmp_path / "static", samples=1)
    write_stack(tmp_path / "fmri", samples=12, tags=lambda p, n: {"AcquisitionTime": f"1200{n:02}.{p}"})
    plugin = slicer.modules.dicomPlugins["ManifoldMotionSliceScanPlugin"]()
    ours, other = plugin.examineForImport(
        [app.database.add(f) for f in (scan_folder, tmp_path / "static", tmp_path / "fmri")]
    )
    assert other.confidence < 0.5 < 1 < ours.confidence
    assert plugin.load(ours)
    user = User(app.selected)
    user.wait()
    assert user.reads("240 images")


def test_several_series_are_offered_and_not_mixed(app, sorter, tmp_path):
    write_stack(tmp_path, samples=4)
    write_stack(tmp_path, samples=5, prefix="b", tags=lambda p, n: {"SeriesNumber": 2, "InstanceNumber": n})
    aligned(sorter, tmp_path)
    assert "choose with 'Series'" in app.messages.pop()
    sorter.enter("Series:", "2:")
    sorter.wait()
    assert sorter.reads("3 positions x 5 samples")


def test_bad_input_gives_one_message_and_advanced_settings_reset(app, sorter, tmp_path):
    sorter.open_everything()
    sorter.run("Align")
    aligned(sorter, tmp_path)
    sorter.enter("Coupling mu:", "much")
    sorter.run("Align")
    assert [message.split(": ")[-1] for message in app.messages] == [
        "Choose a folder, a file or a sequence first",
        "holds no DICOM, NRRD, NIfTI or MetaImage images with a position",
        "'much' is not a number",
    ]
    assert app.messages[2].startswith("'Coupling mu'")
    app.messages.clear()
    sorter.click("Reset to defaults", 1)
    assert sorter.field("Coupling mu:").text() == ""
    assert sorter.logic.current is None


@pytest.mark.parametrize("ending", ["cancel", "close", "reload", "quit"])
def test_work_that_is_ended_leaves_no_process_or_node(app, sorter, ending):
    SampleDataLogic.sources["Breathing slices"](None)
    sorter.wait(lambda: any("Simulating" in text for text in sorter.progress()))
    assert len(children(app)) == 2  # the launcher and its child
    actions = {
        "cancel": lambda: sorter.click("Cancel"),
        "close": slicer.mrmlScene.Clear,
        "reload": lambda: app.reload("ManifoldMotion"),
        "quit": lambda: app.unload("ManifoldMotion"),
    }
    actions[ending]()
    assert not children(app)
    assert not sorter.progress()
    assert sorter.logic.state.source is None


def test_closing_and_reloading_leave_no_observer(app, released, sorter):
    scrubber = weakref.ref(sorter.logic.current)
    scrubber().go_to(0)
    view = app.manager.plotWidget(0).plotView()
    User(app.reload("ManifoldMotion")).click("Next")
    assert scrubber().frame == 1
    assert (len(sorter.panel.Observations), len(view._connections), len(app.manager._connections)) == (
        0,
        1,
        1,
    )
    slicer.mrmlScene.Clear()
    gc.collect()
    assert scrubber() is None


def test_deleting_a_result_releases_it(released, sorter):
    tables = [series.GetTableNode() for chart in sorter.logic.current.charts for series in all_series(chart)]
    volume, tree = sorter.logic.current.volume(), slicer.mrmlScene.GetSubjectHierarchyNode()
    tree.RemoveItem(tree.GetItemParent(tree.GetItemByDataNode(volume)))
    assert sorter.logic.current is None
    assert not any(table.GetScene() for table in tables)
