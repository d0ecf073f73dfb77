import sys
from types import SimpleNamespace

import numpy as np
import pytest

from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.series import simulate_series
from respmotion.values import Grid, Volume
from support.scenes import add_sequence, outcomes


@pytest.mark.slow
def test_a_network_is_trained_from_one_segmentation_and_then_fuses(with_torch, fuser, subject, tmp_path):
    from respmotion_slicer.geometry import put_mask
    from respmotion_slicer.scene import add_node

    grid = Grid.axial((20,) * 3, 6, subject.anatomy.dome - [45, 60, 65])
    made = simulate_series(SimulateSettings(kind="volumes", volumes=6), subject, grid)
    add_sequence(made.series)
    put_mask(
        add_node("vtkMRMLSegmentationNode", "Lung"),
        Volume((made.truth(0).voxels < 180).astype(np.uint8), grid),
    )
    fuser.open_everything()
    entries = {"Or in the scene:": "Input", "Segmentation:": "Lung", "Save the network in:": tmp_path / "net"}
    for label, text in (
        entries | {"Training steps:": 40, "Network size (voxels):": 32, "Breathing signal:": "learned"}
    ).items():
        fuser.enter(label, text)
    fuser.run("Train")
    assert fuser.reads("held-out images") and fuser.field("Organ network:").text().endswith("model.npz")
    fuser.run("Fuse")
    checks = fuser.logic.state.reference("Result").GetNodeReference("Checks")
    assert "Learned signal on held-out frames" in outcomes(checks) and not fuser.warning()


def test_torch_comes_from_its_extension_and_monai_only_after_it(app, fuser, monkeypatch):
    from respmotion_slicer import installs

    present, asked = set(), []
    extension = SimpleNamespace(
        installTorch=lambda askConfirmation, torchVersionRequirement: asked.append(askConfirmation)
    )
    monkeypatch.setattr(installs, "find_spec", lambda name: name in present)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=lambda: extension))
    fuser.open_everything()
    fuser.run("Train")
    assert "PyTorch extension" in app.messages.pop()
    present.add("PyTorchUtils")
    fuser.run("Train")
    assert (asked, app.messages) == ([True], [])
    present.add("torch")
    fuser.run("Train")
    assert "monai" in app.messages.pop()


def test_torch_is_not_installed_where_it_would_be_too_old_and_downgrade_numpy(app, fuser, monkeypatch):
    from respmotion_slicer import installs

    monkeypatch.setattr(installs, "find_spec", lambda name: name == "PyTorchUtils")
    monkeypatch.setattr(installs, "sys", SimpleNamespace(platform="darwin"), raising=False)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    fuser.open_everything()
    fuser.run("Train")
    assert "macOS" in app.messages.pop()
