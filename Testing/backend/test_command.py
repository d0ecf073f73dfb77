import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import respmotion
from respmotion.io.images import read_image_file
from respmotion.jobs.output import whole_or_nothing
from respmotion.settings.simulate import SimulateSettings
from support.dicom import write_stack


def test_info_says_what_was_understood(command, scan_folder):
    found = json.loads(command("info", scan_folder, "--json"))
    assert (found["images"], found["positions"], found["timing"]) == (240, 6, "per-slice")
    assert "AcquisitionTime" in command("info", scan_folder)


def test_written_frames_are_those_that_the_result_rebuilds(command, small_scan_folder, tmp_path):
    command("reconstruct", small_scan_folder, "-o", tmp_path / "a", "--frames", "5:200:50")
    command("export", tmp_path / "a", "-o", tmp_path / "b", "--frames", "5:200:50", "--format", "nifti")
    result = respmotion.open_reconstruction(tmp_path / "a")
    for file in ("a/volumes.seq.nrrd", "b/volumes.nii.gz"):
        written = read_image_file(tmp_path / file)
        assert np.array_equal(written.frames, [result.frame(n).voxels for n in (5, 55, 105, 155)])
        assert written.grid.matches(result.frame(0).grid)
    assert (tmp_path / "a/overview.png").stat().st_size > 10_000


def test_the_default_result_is_ten_bins_and_names_no_patient(command, small_scan_folder, tmp_path):
    printed = command("reconstruct", small_scan_folder, "-o", tmp_path / "a", "--no-pictures")
    assert len(read_image_file(tmp_path / "a/volumes.seq.nrrd").frames) == 10
    text = printed + "".join(file.read_text() for file in (tmp_path / "a").glob("*.json"))
    assert not any(word in text.lower() for word in ("anna", "phantom", str(tmp_path).lower()))


def test_bad_input_is_refused_in_one_line(refusal, scan_folder, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    write_stack(tmp_path / "static", samples=1)
    assert "holds no DICOM" in refusal("reconstruct", empty)
    assert "no such file" in refusal("reconstruct", tmp_path / "two\nlines")
    assert "one sample per position" in refusal("reconstruct", tmp_path / "static")
    assert "--navigator" in refusal("reconstruct", scan_folder, "--method", "pbnav")
    assert "--method" in refusal("reconstruct", scan_folder, "--method", "best")
    assert "--frames" in refusal("reconstruct", scan_folder, "--frames", "900:")


def test_only_an_untouched_result_of_ours_is_overwritten_and_only_when_asked(command, refusal, tmp_path):
    write_stack(scan := tmp_path / "scan")
    job, out = ("reconstruct", scan, "--no-pictures", "--method", "sam"), tmp_path / "out"
    assert "Failed check: Enough samples" in command(*job, "-o", out, exits=3)
    assert "already exists" in refusal(*job, output=out)
    command(*job, "-o", out, "--overwrite", "--bins", "3", exits=3)
    assert len(read_image_file(out / "volumes.seq.nrrd").frames) == 3
    (out / "contour.nrrd").write_text("an hour's work")
    assert "contour.nrrd" in refusal(*job, "--overwrite", output=out)
    assert "holds an input" in refusal(*job, "--overwrite", output=tmp_path)


def test_of_two_runs_on_one_output_the_later_gives_way(tmp_path):
    with (
        pytest.raises(respmotion.InputError, match="already exists"),
        whole_or_nothing(tmp_path / "out", False) as slow,
    ):
        (slow / "a").write_text("slow")
        with whole_or_nothing(tmp_path / "out", False) as quick:
            (quick / "a").write_text("quick")
    assert [file.read_text() for file in tmp_path.rglob("a")] == ["quick"]


@pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_job_leaves_nothing(tmp_path, request_to_stop):
    words = [
        sys.executable,
        "-m",
        "respmotion",
        "simulate",
        "-o",
        tmp_path / "out",
        "--samples=300",
        "--progress=lines",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline().startswith("progress 0")
        child.send_signal(request_to_stop)
        errors = child.communicate(timeout=60)[1]
    assert (child.returncode, errors) == (130, "respmotion: stopped; nothing was written\n")
    assert not list(tmp_path.iterdir())


def test_help_loads_no_numerics():
    script = (
        "import sys; from respmotion.cli.options import parser; parser(); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", script]) == 0


@pytest.mark.slow
def test_the_demo_beats_the_unsorted_scan_and_the_single_frame(tmp_path, monkeypatch):
    def smaller(**settings):
        sizes = {"volumes": 10, "pixel": 3.5} if "kind" in settings else {"positions": 6, "pixel": 4}
        return SimulateSettings(**settings | sizes)

    monkeypatch.setattr("respmotion.jobs.demo.SimulateSettings", smaller)
    report = respmotion.run("demo", output=tmp_path / "demo")
    assert report["fusion_error"]["fused"] < 0.7 * report["fusion_error"]["one_frame"]
    errors = report["reconstruction_error"]
    assert errors["reconstructed"] < 0.85 * errors["unsorted"]
