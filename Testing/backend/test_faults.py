import json
import resource
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.fileset import FileSet
from pydicom.uid import RLELossless

import respmotion
from respmotion.io.gates import read_gate_table
from respmotion.io.images import read_frames
from respmotion.io.points import read_points
from respmotion.io.sequences import write_sequence
from respmotion.values import Grid, VolumeSeries
from support.dicom import edit, in_order, marks, write_mosaics, write_stack


def started(*words, limit=None):
    words = [sys.executable, "-m", "respmotion", *map(str, words), "--progress=lines"]
    capped = limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1])))
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=capped
    )


@pytest.fixture
def earlier(command, small_scan_folder, tmp_path):
    command("reconstruct", small_scan_folder, "-o", tmp_path / "out", "--method=imbased", "--no-pictures")
    return tmp_path / "out"


@pytest.mark.parametrize("stage", ["Reading images", "Saving", "Writing volumes"])
def test_a_kill_loses_no_earlier_result_and_leaves_none_that_looks_whole(
    earlier, small_scan_folder, tmp_path, stage
):
    with started("reconstruct", small_scan_folder, "-o", earlier, "--overwrite", "--frames=0:240") as child:
        next(line for line in child.stdout if stage in line)
        child.kill()
    assert respmotion.open_reconstruction(earlier).method == "imbased"
    assert [file.parent for file in tmp_path.rglob("report.json")] == [earlier]
    assert [path.name for path in tmp_path.iterdir() if path.name[0] != "."] == ["out"]


def test_a_write_that_fails_midway_is_one_line_and_loses_nothing(earlier, small_scan_folder, tmp_path):
    child = started(
        "reconstruct", small_scan_folder, "-o", earlier, "--overwrite", limit=(resource.RLIMIT_FSIZE, 100_000)
    )
    errors = child.communicate()[1]
    assert (child.returncode, len(errors.splitlines())) == (2, 1), errors
    assert list(tmp_path.iterdir()) == [earlier]
    assert json.loads((earlier / "report.json").read_text())["method"] == "imbased"


def test_a_job_that_cannot_fit_under_a_memory_cap_is_refused_before_the_work(tmp_path):
    frames = np.zeros((2, 200, 512, 512), np.uint8)
    write_sequence(tmp_path / "big.seq.nrrd", VolumeSeries.of(frames, Grid.axial(frames.shape[1:])))
    child = started(
        "breathhold", tmp_path / "big.seq.nrrd", "-o", tmp_path / "out", limit=(resource.RLIMIT_AS, 3 * 10**9)
    )
    printed, errors = child.communicate()
    assert (child.returncode, printed) == (2, "")
    assert "needs about 3.9 GB" in errors


def test_a_header_that_claims_a_huge_image_is_refused_from_the_header(refusal, tmp_path):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n0"
    )
    write_stack(tmp_path / "dicom")
    edit(tmp_path / "dicom/a0", Rows=60000, Columns=60000)
    assert all("past the limits" in refusal("breathhold", tmp_path / name) for name in ("a.nrrd", "dicom"))


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", "RLE"])
def test_each_lossless_codec_gives_the_plain_files_scan(tmp_path, codec):
    write_stack(tmp_path)
    for file in list(tmp_path.iterdir()):
        dataset = pydicom.dcmread(file)
        if codec == "RLE":
            dataset.compress(RLELossless)
        else:
            sitk.WriteImage(
                sitk.ReadImage(file, imageIO="GDCMImageIO"),
                packed := tmp_path / "packed.dcm",
                True,
                compressor=codec,
            )
            other = pydicom.dcmread(packed)
            dataset["PixelData"], dataset.file_meta = other["PixelData"], other.file_meta
            packed.unlink()
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        dataset.save_as(file)
    assert marks(respmotion.read_scan(tmp_path)) == in_order()


def test_a_dicomdir_and_its_folder_give_the_same_scan(tmp_path):
    write_stack(tmp_path / "loose")
    disc = FileSet()
    for number, file in enumerate((tmp_path / "loose").iterdir()):
        dataset = pydicom.dcmread(file)
        dataset.update({"StudyID": "1", "InstanceNumber": number, "AccessionNumber": ""})
        disc.add(dataset)
    disc.write(tmp_path / "CD é")
    assert all(
        marks(respmotion.read_scan(tmp_path / name)) == in_order() for name in ("CD é", "CD é/DICOMDIR")
    )


@pytest.mark.parametrize(
    "flips", [(1, -1, -1), (-1, 1, -1), (1, 1, -1)], ids=["feet first", "prone", "left-handed"]
)
def test_however_the_patient_is_stored_inhale_is_found(simulated, tmp_path, flips):
    scan, box = simulated.scan, tuple(slice(None, None, flip) for flip in flips)
    frames = np.array([scan.unsorted(frame).voxels[box] for frame in range(0, 240, 6)])
    write_sequence(tmp_path / "a.seq.nrrd", VolumeSeries.of(frames, scan.stacks[0].grid.cropped(box)))
    result = respmotion.reconstruct(respmotion.read_scan(tmp_path / "a.seq.nrrd"))
    for position in result.scan.positions:
        (twin,) = (
            p for p in scan.positions if abs((p.plane.origin - position.plane.origin) @ p.plane.normal) < 0.1
        )
        assert np.corrcoef(result.signal[position.frames], simulated.states[twin.frames, 0])[0, 1] > 0.95


def mangled(data, rng):
    data = bytearray(data)
    for place in rng.integers(len(data), size=rng.integers(1, 4)):
        data[place : place + rng.integers(0, 3)] = rng.choice(
            list(b'0919,;.-e"\n\0\xff'), rng.integers(0, 4)
        ).tolist()
    return bytes(data[: rng.integers(1, len(data))] if rng.random() < 0.2 else data)


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.csv", "label,x,y,z\nA,1.5,2,3\nB,4,5,6\n", read_points),
        ("a.fcsv", "# CoordinateSystem = LPS\n1,1.5,2,3,0\n", read_points),
        ("a.json", '{"markups":[{"controlPoints":[{"position":[1,2,3]}]}]}', read_points),
        ("g.csv", "gate,start,end\n1,0,1.5\n2,2,3\n1,4,5\n", lambda path: read_gate_table(path, 2)),
        ("g.csv", "gate,duration\n0,1.5\n1,3\n", lambda path: read_gate_table(path, 2)),
    ],
)
def test_mangled_text_raises_nothing_but_input_errors(tmp_path, name, text, read):
    assert 0 < survivors(tmp_path / name, text.encode(), read) < 300


def survivors(file, data, read, count=300):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(count):
        file.write_bytes(mangled(data, rng))
        try:
            read(file)
        except respmotion.InputError:
            refused += 1
    return count - refused


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mangled_images_raise_nothing_but_input_errors(tmp_path):
    grid = Grid.axial((4, 6, 8), (5, 2, 1.5))
    write_sequence(
        file := tmp_path / "a.seq.nrrd",
        VolumeSeries.of(np.ones((2, 4, 6, 8), np.uint8), grid, np.arange(2.0)),
    )
    assert 0 < survivors(file, file.read_bytes(), lambda path: list(read_frames(path))) < 300
    (tmp_path / "mosaic").mkdir()
    write_mosaics(tmp_path / "mosaic", grid, 2, [0, 100, 200, 300])
    file = tmp_path / "mosaic/0"
    assert 0 < survivors(file, file.read_bytes(), lambda path: respmotion.read_scan(path.parent)) < 300
