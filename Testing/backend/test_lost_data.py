"""Nothing of the user's is deleted, and nothing damaged is opened."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import respmotion
from respmotion.io.archives import read_archive, write_archive
from respmotion.io.images import read_frames
from respmotion.io.sequences import write_sequence
from respmotion.jobs.output import whole_or_nothing
from respmotion.reconstruction.store import save_reconstruction
from respmotion.values import Grid, VolumeSeries
from support.checkout import ROOT
from support.dicom import write_stack

RELEASED = ROOT / "Testing/fixtures/87063fd"
EXPORT = ("export", RELEASED / "sam", "--bins=2", "--no-pictures")


@pytest.mark.parametrize("report", [{"files": ["notes.txt"], "version": "2", "job": "export"}, ["files"], 3])
def test_a_folder_with_another_tools_report_is_not_overwritten(refusal, tmp_path, report):
    (out := tmp_path / "theirs").mkdir()
    (out / "notes.txt").write_text("an hour's work")
    (out / "report.json").write_text(json.dumps(report))
    assert "not a result of respmotion" in refusal(*EXPORT, "--overwrite", output=out)


def test_a_link_that_the_user_added_to_a_result_is_kept(refusal, tmp_path):
    out = shutil.copytree(RELEASED / "plan", tmp_path / "out")
    (out / "scan").symlink_to(RELEASED, target_is_directory=True)
    assert "holds scan" in refusal(*EXPORT, "--overwrite", output=out)


@pytest.mark.parametrize("way", ["list", "links", "parent", "detached header", "linked result"])
def test_an_input_in_the_earlier_result_is_kept_however_it_is_named(refusal, tmp_path, way):
    out, source = shutil.copytree(RELEASED / "joint", tmp_path / "study/out"), tmp_path / "source"
    write_stack(out / "dicom")
    report = json.loads((out / "report.json").read_text())
    report["files"] += [f"dicom/{file.name}" for file in (out / "dicom").iterdir()]
    (out / "report.json").write_text(json.dumps(report))
    job = "reconstruct"
    if way == "list":
        (source := tmp_path / "a.dicomlist").write_text(
            "".join(f'"study/out/dicom/a{n}"\n' for n in range(12))
        )
    elif way == "links":
        shutil.copytree(out / "dicom", source, copy_function=os.symlink)
    elif way == "parent":
        source = out.parent
    elif way == "detached header":
        header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4 4 4\nencoding: raw\ndata file: study/out/bins.csv\n"
        (source := tmp_path / "a.nhdr").write_text(header)
    else:
        job = "export"
        shutil.copytree(out, source, copy_function=os.symlink)
    assert "holds an input" in refusal(job, source, "--overwrite", output=out)


def test_a_folder_with_only_a_file_managers_litter_counts_as_empty(command, tmp_path):
    for name in (".DS_Store", "Thumbs.db", "._.DS_Store"):
        (tmp_path / name).write_bytes(b"\0")
    command(*EXPORT, "-o", tmp_path)
    assert (tmp_path / "volumes.seq.nrrd").exists()


def test_a_killed_jobs_folder_is_cleared_and_a_live_jobs_is_not(tmp_path):
    def finish(name):
        with whole_or_nothing(tmp_path / name, False):
            pass
        return len(list(tmp_path.glob(".*")))

    script = (
        "import sys, pathlib; from respmotion.jobs.output import whole_or_nothing\n"
        "with whole_or_nothing(pathlib.Path(sys.argv[1]), False): print(flush=True); input()"
    )
    words = [sys.executable, "-c", script, tmp_path / "slow"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert finish("first") == 1
        child.kill()
    assert finish("second") == 0


def test_a_folder_without_a_lock_is_cleared_only_when_old_and_ours(tmp_path):
    names = [".out.partial-0000000a", ".out.partial-0000000b", ".download.partial-0000000c"]
    for name in names:
        (tmp_path / name).mkdir()
    for name in names[1:]:
        os.utime(tmp_path / name, (0, 0))
    with whole_or_nothing(tmp_path / "out", False):
        pass
    assert {path.name for path in tmp_path.glob(".*")} == {names[0], names[2]}


@pytest.fixture
def saved(tmp_path):
    save_reconstruction(respmotion.open_reconstruction(RELEASED / "joint"), tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["slices/images1.npy", "slices/changes0.npy", "alignment.npz"])
def test_one_changed_bit_in_a_stored_part_is_noticed(saved, name):
    data = bytearray((saved / name).read_bytes())
    data[len(data) // 2] ^= 1
    (saved / name).write_bytes(data)
    with pytest.raises(respmotion.InputError, match=f"{name} is damaged"):
        respmotion.open_reconstruction(saved)


def test_a_manifest_may_be_reformatted_but_not_changed(saved):
    manifest = json.loads((file := saved / "reconstruction.json").read_text())
    file.write_text(json.dumps(manifest, indent=4), newline="\r\n")
    assert respmotion.open_reconstruction(saved).method == "joint"
    file.write_text(json.dumps(manifest | {"embeddings": 0}))
    with pytest.raises(respmotion.InputError, match="json is damaged"):
        respmotion.open_reconstruction(saved)


def test_damage_to_the_shape_of_a_stored_array_is_noticed(tmp_path):
    write_archive(file := tmp_path / "motion.npz", {"weights": np.ones((9000, 3))}, 1)
    with pytest.raises(respmotion.InputError, match="damaged"):
        read_archive(file.read_bytes().replace(b"(9000, 3)", b"(1000, 3)"), 1)


def test_a_changed_voxel_in_a_gzipped_image_is_noticed(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (2, 8, 64, 64), np.uint8)  # too random to compress
    write_sequence(file := tmp_path / "a.nii.gz", VolumeSeries.of(frames, Grid.axial(frames.shape[1:])))
    data = bytearray(file.read_bytes())
    data[-500] ^= 1
    file.write_bytes(data)
    with pytest.raises(respmotion.InputError, match="damaged"):
        read_frames(file)
