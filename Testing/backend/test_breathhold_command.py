import json
import shutil
import subprocess

import numpy as np
import pydicom
import pytest

import respmotion
from respmotion.io.dicom.derived import DerivedSeries
from respmotion.io.images import read_field, read_volume, write_volume
from respmotion.io.series import read_one_volume, read_series
from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.export import acquisition_tags, phantom_header, write_series
from respmotion.simulation.series import simulate_series
from respmotion.values import Volume
from support.dicom import AXIAL, oblique, write_stack


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    simulated, folder = (
        simulate_series(SimulateSettings(kind="phases", modality="CT", volumes=6, pixel=5)),
        tmp_path_factory.mktemp("ct"),
    )
    write_series(folder / "dicom", simulated.series, "CT")
    report = respmotion.run(
        "breathhold", folder / "dicom", output=folder / "out", reference=0, dicom=True, save_fields=True
    )
    return simulated, folder, report


def test_a_4d_ct_keeps_its_ct_numbers_and_gives_its_motion(phases):
    simulated, folder, report = phases
    assert "SeriesDescription" in report["inputs"]["order"]
    assert {check["outcome"] for check in report["checks"]} == {"passed"}
    assert 0 < report["ssim"] < 1 < report["psnr_db"]
    fused, truth = read_volume(folder / "out/breathhold.nrrd").voxels, simulated.truth(0).voxels
    for low, high in ((-850, -790), (70, 120)):
        assert abs((fused - truth)[(low < truth) & (truth < high)].mean()) < 5
    path = simulated.subject.trajectory(simulated.subject.anatomy.lesion, simulated.states)
    moved = read_field(folder / "out/fields/003.nrrd").at(path[:1])
    assert np.linalg.norm(path[0] + moved - path[3]) < 2 < np.linalg.norm(path[0] - path[3]) / 5
    assert "phantom" not in json.dumps(report).lower()


def test_the_derived_series_joins_its_study_and_reads_back(phases):
    _, folder, _ = phases
    source, derived = (pydicom.dcmread(folder / name) for name in ("dicom/0/0000.dcm", "out/dicom/0001.dcm"))
    for name in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID"):
        assert derived[name] == source[name]
    assert derived.SeriesInstanceUID != source.SeriesInstanceUID
    assert derived.ImageType[0] == "DERIVED"
    written, fused = read_one_volume(folder / "out/dicom"), read_volume(folder / "out/breathhold.nrrd")
    assert written.grid.matches(fused.grid)
    assert abs(written.voxels - fused.voxels).max() <= 0.5


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="not measured: dicom3tools is not installed")
@pytest.mark.parametrize(("modality", "scale"), [("CT", 1000), ("MR", 1000), ("MR", 0.01)])
def test_derived_dicom_is_valid(tmp_path, modality, scale):
    write_stack(tmp_path / "in", header=phantom_header(modality, 5))
    volume = Volume(np.random.default_rng(0).random(AXIAL.shape) * scale, oblique(0))
    DerivedSeries(tmp_path / "in/a0").write(tmp_path / "out", volume, "Name", "Method")
    verdict = subprocess.run(["dciodvfy", tmp_path / "out/0001.dcm"], capture_output=True, text=True).stderr
    assert f"{modality}Image" in verdict
    assert "Error" not in verdict
    assert np.allclose(read_one_volume(tmp_path / "out").voxels, volume.voxels, atol=scale / 1000)


@pytest.mark.parametrize(
    ("tag", "values"),
    [
        ("NominalPercentageOfRespiratoryPhase", (0.0, 25.0, 50.0, 75.0)),
        ("SeriesDescription", ("4D 3mm 0.0% A", "4D 3mm 25.0% A", "4D 3mm 50.0% A", "4D 3mm 75.0% A")),
        ("SeriesDescription", ("Resp 0% In", "Resp 50% In", "Resp 100% In", "Resp 50% Ex")),
        (
            "ImageComments",
            ("T=0%,PR=95% -> 5%", "T=20%,PR=15% -> 25%", "T=50%,PR=45% -> 55%", "T=70%,PR=65% -> 75%"),
        ),
        ("ScanOptions", ("TP0PC0001", "TP20PC0002", "TP40PC0003", "TP100PC0004")),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_phases_are_put_in_breathing_order(tmp_path, tag, values, apart):
    def tags(_, sample):
        own = {"SeriesInstanceUID": f"1.2.{9 - sample}", "SeriesNumber": 9 - sample} if apart else {}
        return {tag: values[sample]} | acquisition_tags(9 - sample) | own

    header = write_stack(tmp_path, tags=tags, header=phantom_header("CT", 5))
    if apart:
        del header[tag]
        average = {"SeriesInstanceUID": "1.2.77", "SeriesDescription": "Average 0% - 90%"}
        write_stack(tmp_path, samples=1, tags=lambda *_: average, header=header, prefix="b")
    found = read_series(tmp_path)
    assert tag in found.order
    assert [frame.voxels[0, 0, 0] for frame in found.frames] == [0, 1, 2, 3]


def test_bad_input_is_refused_in_one_line(refusal, phases, scan_folder, tmp_path):
    simulated, folder, _ = phases
    dicom, grid = folder / "dicom", simulated.series[0].grid
    write_volume(empty := tmp_path / "empty.nrrd", Volume(np.zeros(grid.shape, np.uint8), grid))
    (trace := tmp_path / "trace.csv").write_text("time,signal\n0,1\n1,2\n2,1\n")
    assert "single frame" in refusal("breathhold", dicom / "0")
    assert "mask is empty" in refusal("breathhold", dicom, "--mask", empty)
    assert "does not cover" in refusal("breathhold", dicom, "--trace", trace, "--frame-interval", 1)
    assert "--frame-interval" in refusal("breathhold", dicom, "--trace", trace)
    assert "0 to 5" in refusal("breathhold", dicom, "--reference", 6)
    assert "DICOM input" in refusal("breathhold", empty, "--dicom")
    assert "is for a series of volumes" in refusal("breathhold", scan_folder, "--mask", empty)
    assert "is for a slice-by-slice scan" in refusal("breathhold", dicom, "--voxel", 2)
