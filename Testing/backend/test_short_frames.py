import numpy as np
import pytest

import respmotion
from respmotion.io.series import read_masks
from respmotion.simulation.export import write_series
from respmotion.values import Grid, Volume, VolumeSeries
from support.dicom import edit

GRID = Grid.axial((9, 6, 8), (3, 2, 2), (-10, 20, 30))
DEPTHS = [0, 10, 40, 13]  # phases 1 and 3 are at nearly the same depth of breath
FRAMES = np.array([[np.full((6, 8), 100 * k + depth) for k in range(9)] for depth in DEPTHS], np.int16)


def write_phases(folder, lost, one_series=False):
    write_series(folder, VolumeSeries.of(FRAMES, GRID), "CT")
    for phase, k in lost:
        (folder / f"{phase}/{k:04}.dcm").unlink()
    for file in folder.rglob("*.dcm") if one_series else ():
        edit(file, SeriesInstanceUID="1.2.3", SeriesNumber=1)
    return folder


@pytest.mark.parametrize("one_series", [False, True])
@pytest.mark.parametrize("lost", [[7, 8], [0], [3, 4, 5]])
def test_a_short_phase_is_completed_from_the_one_most_like_it(tmp_path, lost, one_series):
    found = respmotion.read_series(write_phases(tmp_path, [(1, k) for k in lost], one_series))
    wanted = FRAMES.copy()
    wanted[1, lost] = FRAMES[3, lost]
    assert all(volume.grid.matches(GRID) for volume in found.frames)
    assert np.array_equal([volume.voxels for volume in found.frames], wanted)
    assert found.notes == (f"Frame 1 lacks {len(lost)} of the 9 slices; they were taken from frame 3.",)


def test_a_phase_that_is_mostly_missing_is_named(tmp_path):
    with pytest.raises(respmotion.InputError, match="frame 2 has only 3 of the 9"):
        respmotion.read_series(write_phases(tmp_path, [(2, k) for k in range(6)]))


@pytest.mark.parametrize("way", [1, -1])
def test_a_short_file_is_completed_too_unless_it_is_a_mask(tmp_path, way):
    for n, voxels in enumerate(FRAMES):
        box = (slice(None, 7 if n == 3 else None), slice(None), slice(None))
        grid = GRID.cropped(box).cropped(np.s_[::way, :, :])
        respmotion.write_volume(tmp_path / f"{n}.nrrd", Volume(voxels[box][::way], grid))
    short = respmotion.read_series(tmp_path).frames[3]
    assert short.grid.matches(GRID)
    assert short.voxels[5:, 0, 0].tolist() == [513, 613, 710, 810]
    assert read_masks(tmp_path)[3].grid.shape[0] == 7
