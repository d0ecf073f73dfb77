import numpy as np
import pytest
import slicer
import vtk

from respmotion.io.sequences import write_sequence
from respmotion.values import Grid, VolumeSeries
from support.dicom import oblique


@pytest.mark.parametrize("hand", [1, -1])
@pytest.mark.parametrize("count", [1, 3, 4])
def test_slicer_opens_our_sequence_in_the_right_place_and_the_right_way_round(tmp_path, hand, count):
    grid = Grid(oblique(4).shape, oblique(4).origin, oblique(4).steps * [[hand], [1], [1]])
    frames = np.random.default_rng(0).integers(0, 9000, (count, *grid.shape)).astype(np.uint16)
    write_sequence(tmp_path / "a.seq.nrrd", VolumeSeries.of(frames, grid, 0.25 * np.arange(count)))
    scene = slicer.vtkMRMLScene()
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    storage = scene.AddNode(slicer.vtkMRMLVolumeSequenceStorageNode())
    storage.SetFileName(str(tmp_path / "a.seq.nrrd"))
    assert storage.ReadData(sequence)
    assert sequence.GetNumberOfDataNodes() == count
    assert float(sequence.GetNthIndexValue(count - 1)) == 0.25 * (count - 1)
    last, to_index = sequence.GetNthDataNode(count - 1), vtk.vtkMatrix4x4()
    last.GetRASToIJKMatrix(to_index)
    index = np.rint(to_index.MultiplyPoint([*grid.to_points((2, 1, 5)) * (-1, -1, 1), 1])[:3]).astype(int)
    assert last.GetImageData().GetScalarComponentAsDouble(*index, 0) == frames[-1, 2, 1, 5]
