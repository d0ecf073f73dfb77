import subprocess
import zipfile

import numpy as np
import slicer

from support.checkout import ROOT

RELEASED_SCENE = ROOT / "Testing/fixtures/87063fd/scene.mrb"


def shown(node):
    from respmotion_slicer.geometry import volumes_of

    return volumes_of(node, np.eye(4))[0]


def add_sequence(volumes, times=None, name="Input"):
    """Gives the proxy."""
    from respmotion_slicer.geometry import put_volume
    from respmotion_slicer.scene import add_node, browse

    sequence, item = add_node("vtkMRMLSequenceNode", name), slicer.vtkMRMLScalarVolumeNode()
    sequence.SetIndexUnit("" if times is None else "ms")
    for number, volume in enumerate(volumes):
        put_volume(item, volume)
        sequence.SetDataNodeAtValue(item, str(number if times is None else round(1000 * times[number], 3)))
    proxy = browse(sequence)
    proxy.SetName(f"{name} shown")
    return proxy


def open_released_scene():
    assert slicer.mrmlScene.ReadFromMRB(str(RELEASED_SCENE))


def saved_text(file):
    """Saves the scene, and gives the XML that describes it."""
    assert slicer.mrmlScene.WriteToMRB(str(file))
    with zipfile.ZipFile(file) as bundle:
        return "".join(bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".mrml"))


def outcomes(checks):
    """Of a table of checks, by their names."""
    return {checks.GetCellText(row, 0): checks.GetCellText(row, 1) for row in range(checks.GetNumberOfRows())}


def all_series(chart):
    return [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]


def points(series, column):
    return slicer.util.arrayFromTableColumn(series.GetTableNode(), column)


def reopened(file):
    """Saves the scene, closes it, and opens the file under another name."""
    scene = slicer.mrmlScene
    assert scene.WriteToMRB(str(file))
    scene.Clear()
    assert scene.ReadFromMRB(str(file.rename(file.with_stem("moved"))))


def children(app):
    listed = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [line for line in listed.splitlines() if f"--while-exists={app.temporaryPath}" in line]
