"""What a saved scene holds, and that those of the first release still open."""

import numpy as np
import pytest
import slicer

from application.widgets import ctkPathLineEdit
from support.scene_values import scene_values
from support.scenes import RELEASED_SCENE, reopened, saved_text


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_released_scene_opens_with_the_values_that_it_had(released, tmp_path, saved_again):
    if saved_again:
        reopened(tmp_path / "scene.mrb")
    then, now = dict(np.load(RELEASED_SCENE.with_suffix(".npz"))), scene_values()
    assert now.keys() == then.keys()
    for name, value in then.items():
        if value.dtype.kind == "U":
            assert np.array_equal(now[name], value), name
        else:
            # Frames are rebuilt as whole numbers, which another computer may round the other way.
            rebuilt = name.startswith("frame ") and not name.endswith("grid")
            assert now[name] == pytest.approx(value, abs=1 if rebuilt else 1e-4), name


def test_the_released_scene_has_a_confidence_but_no_bound(released, sorter):
    from ManifoldMotionLib.watcher import watcher

    for follower in (sorter.logic.current, watcher.follower_of(sorter.logic.state.reference("Tracking"))):
        assert follower.verdict.startswith("Confidence in frame") and "bound" not in follower.verdict


def test_the_released_scenes_path_works_but_is_not_saved_again(released, sorter, tmp_path):
    assert sorter.field("Folder:").text() == "phantom scan"
    assert "phantom" not in saved_text(tmp_path / "scene.mrb")


@pytest.mark.parametrize("panel", ["sorter", "fuser"])
def test_no_path_is_saved(request, app, tmp_path, monkeypatch, panel):
    from respmotion_slicer import state

    user = request.getfixturevalue(panel)
    editors = user.window.findChildren(ctkPathLineEdit)
    for editor in editors:
        editor.setText("/data/Doe_Jane")
    assert len(editors) > 5 and user.logic.state.source.name == "Doe_Jane"
    assert "Doe_Jane" not in saved_text(tmp_path / "paths.mrb")
    user.logic.state.source = state.DicomSeries("1.2.3.4.5.6.7")
    assert "1.2.3.4.5.6.7" not in saved_text(tmp_path / "series.mrb")
    monkeypatch.setattr(state, "_withheld", {})  # as after a restart
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "paths.mrb"))
    assert user.logic.state.source is None
