import numpy as np
import pytest
import SimpleITK as sitk

from respmotion import InputError, ScanSettings, read_scan, write_field, write_volume
from respmotion.io.images import read_image_file
from respmotion.io.nifti import nifti_header
from respmotion.io.sequences import write_sequence
from respmotion.values import DisplacementField, Grid, Volume, VolumeSeries
from support.dicom import AXIAL, in_order, marked, marks, oblique

FRAMES = np.array([[marked(AXIAL, p, s) for p in range(3)] for s in range(4)])


def write(path, frames=FRAMES, grid=AXIAL, times=None):
    write_sequence(path, VolumeSeries.of(frames, grid, times))
    return path


@pytest.mark.parametrize("ending", [".seq.nrrd", ".nii.gz"])
@pytest.mark.parametrize("dtype", ["i2", "u2", "u1", "f4"])
@pytest.mark.parametrize("hand", [1, -1])
def test_sequences_come_back_through_itk_as_they_were_written(tmp_path, ending, dtype, hand):
    grid = Grid(AXIAL.shape, AXIAL.origin, oblique(2).steps * [[hand], [1], [1]])
    frames = np.random.default_rng(0).uniform(0, 200, FRAMES.shape).astype(dtype)
    read = read_image_file(write(tmp_path / f"a{ending}", frames, grid, 0.5 * np.arange(4)))
    assert np.array_equal(read.frames, frames) and read.frames.dtype == dtype
    assert read.grid.matches(grid)
    assert read.times == pytest.approx(0.5 * np.arange(4))


@pytest.mark.parametrize("ending", [".seq.nrrd", ".nii.gz"])
def test_frame_numbers_are_not_taken_for_times(tmp_path, ending):
    scan = read_scan(write(tmp_path / f"a{ending}"))
    assert marks(scan) == in_order() and scan.timing.kind == "none"


def test_slices_are_found_along_the_thick_axis_of_a_reordered_file(tmp_path):
    grid = Grid((6, 8, 3), AXIAL.origin, AXIAL.steps[[1, 2, 0]])
    assert marks(read_scan(write(tmp_path / "a.nii.gz", FRAMES.transpose(0, 2, 3, 1), grid))) == in_order()


@pytest.mark.parametrize("ending", [".nrrd", ".nii", ".nii.gz"])
def test_truncated_files_and_nans_are_refused(tmp_path, refusal, ending):
    frames = np.random.default_rng(0).random((4, 3, 60, 80), np.float32)
    file = tmp_path / f"a{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(frames, isVector=False), file)
    file.write_bytes(file.read_bytes()[:-3000])
    assert "truncated" in refusal("reconstruct", file)
    frames[2, 1, 5, 5] = np.nan
    sitk.WriteImage(sitk.GetImageFromArray(frames, isVector=False), file)
    assert "NaN" in refusal("reconstruct", file)


def test_a_folder_of_slices_is_ordered_by_number_or_by_a_table(tmp_path):
    (folder := tmp_path / "slices").mkdir()
    for n, (s, p) in enumerate(np.ndindex(4, 3)):
        write_volume(folder / f"slice{n}.nrrd", Volume(FRAMES[s, p : p + 1], AXIAL.plane(p)))
    assert marks(read_scan(folder)) == in_order()
    rows = "".join(f"slice{n}.nrrd;{(12 - n) * 250}\n" for n in range(12))
    (tmp_path / "times.csv").write_text("File;Time (ms)\n" + rows)
    scan = read_scan(folder, ScanSettings(timing=tmp_path / "times.csv"))
    assert [row[::-1] for row in marks(scan)] == in_order()
    assert scan.timing.times == pytest.approx(0.25 * np.arange(12))


def test_plain_2d_images_are_not_piled_onto_one_position(tmp_path):
    for n in range(4):
        sitk.WriteImage(sitk.GetImageFromArray(FRAMES[0, 0]), tmp_path / f"{n}.nrrd")
    with pytest.raises(InputError, match="no slice position"):
        read_scan(tmp_path)


@pytest.mark.parametrize("hand", [1, -1])
@pytest.mark.parametrize(
    ("order", "first"),
    [
        ("descending", [200, 100, 0, 201]),
        ("interleaved", [0, 200, 100, 1]),
        ("1,0,2", [100, 0, 200, 101]),
        ("sequential", [0, 1, 2, 3]),
    ],
)
def test_a_slice_order_counts_slices_as_the_file_stores_them(tmp_path, hand, order, first):
    file = write(
        tmp_path / "a.seq.nrrd", grid=Grid(AXIAL.shape, AXIAL.origin, AXIAL.steps * [[hand], [1], [1]])
    )
    scan = read_scan(file, ScanSettings(slice_order=order, slice_interval=0.3))
    assert [marks(scan)[scan.position_of[n]][scan.sample_of[n]] for n in range(4)] == first
    assert scan.timing.slice_times == pytest.approx(0.3 * np.arange(12))
    assert read_scan(file, ScanSettings(slice_order=order)).timing.kind == "none"


def test_a_timing_table_must_cover_every_slice(tmp_path):
    file, table = write(tmp_path / "a.seq.nrrd"), tmp_path / "times.csv"
    rows = [f"{p + 1},{s + 1},{10 * p + s}" for p, s in np.ndindex(3, 4)]
    table.write_text("\n".join(["slice,volume,time", *rows]))
    assert read_scan(file, ScanSettings(timing=table)).position_of.tolist() == np.arange(3).repeat(4).tolist()
    table.write_text("\n".join(["slice,volume,time", *rows[1:]]))
    with pytest.raises(InputError, match="one row for each"):
        read_scan(file, ScanSettings(timing=table))


TILTED = Grid((12, 20, 16), (-10, 20, 30), [(0, 1.3, 4), (0, 2, 0), (2, 0, 0)])


def places(image):
    """Of every voxel, by ITK's own reckoning: (k, j, i, 3)."""
    layout = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    return sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat32, *layout))


@pytest.mark.parametrize("grid", [TILTED, oblique(1, TILTED), TILTED.cropped(np.s_[::-1, :, ::-1])])
@pytest.mark.parametrize("kind", ["volume", "mask", "sequence", "field"])
def test_a_tilted_grid_written_as_nifti_keeps_its_anatomy_in_place(tmp_path, grid, kind):
    centre, file = grid.to_points((8, 12, 9)), tmp_path / "a.nii.gz"
    blob = np.exp(-((grid.points() - centre) ** 2).sum(-1) / 40).astype(np.float32)
    if kind == "sequence":
        write(file, np.array([blob, blob]), grid)
    elif kind == "field":
        write_field(file, DisplacementField(np.array([blob, blob, blob]), grid))
    else:
        write_volume(file, Volume(blob if kind == "volume" else np.uint8(7 * (blob > 0.2)), grid))
    image = sitk.ReadImage(file)
    image = image[:, :, :, 1] if kind == "sequence" else image
    weights = sitk.GetArrayFromImage(image)
    weights = weights[..., 2] if kind == "field" else weights
    assert np.average(places(image), (0, 1, 2), weights) == pytest.approx(centre, abs=0.3)
    if kind == "mask":
        assert np.unique(weights).tolist() == [0, 7]
    else:
        assert weights.sum() == pytest.approx(blob.sum(), rel=0.02)


def test_a_tilt_that_a_converter_kept_in_the_sform_is_read(tmp_path):
    square = Grid.axial(TILTED.shape, (4, 2, 2), TILTED.origin)
    write_volume(file := tmp_path / "a.nii", Volume(np.zeros(TILTED.shape, np.int16), square))
    data = bytearray(file.read_bytes())
    data[280:328] = nifti_header(TILTED, 1, np.dtype("i2"), None)[280:328]
    file.write_bytes(data)
    assert read_image_file(file).grid.matches(TILTED)
