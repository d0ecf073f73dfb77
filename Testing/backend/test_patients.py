"""Two patients' images never meet, and no result says whose they were."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import respmotion
from respmotion.io.dicom.writing import write_slice
from respmotion.simulation.export import phantom_header, write_scan
from respmotion.values.patient import Patient
from support.checkout import ROOT
from support.dicom import edit, write_stack

ANNA = {"PatientID": "8811934", "PatientName": "Müller^Anna", "PatientBirthDate": "19570312"}


def of_patient(folder, **tags):
    for file in folder.iterdir():
        edit(file, **(ANNA | tags))
    return folder


@pytest.fixture(scope="module")
def scan():
    return respmotion.open_reconstruction(ROOT / "Testing/fixtures/87063fd/sam").scan


@pytest.fixture(scope="module")
def annas(scan, tmp_path_factory):
    """Her scan, and its reconstruction."""
    folder = tmp_path_factory.mktemp("study")
    write_scan(folder / "dicom", scan, 8)
    respmotion.run("reconstruct", of_patient(folder / "dicom"), output=folder / "4d", method="sam", bins=2)
    return folder / "dicom", folder / "4d"


@pytest.mark.parametrize(
    ("other", "evidence"),
    [
        (("008811934", "MÜLLER^ANNA^MARIA^^", "19570312"), None),
        (("8811934", "Schmidt^Anna", "19570312"), None),
        (("", "", ""), None),
        (("8811935", "Müller^Anna", "19570312"), "patient IDs"),
        (("8811934", "Müller^Anna", "19610704"), "birth dates"),
        (("8811934", "Berg^Ole", ""), "names"),
        (("", "Berg^Ole", "19570312"), "names"),
    ],
)
def test_what_tells_two_patients_apart(other, evidence):
    assert Patient.of(*ANNA.values(), "1.2").differs_from(Patient.of(*other, "1.3")) == evidence


@pytest.mark.parametrize(
    "words",
    [
        "register ONE OTHER_ONE",
        "register ONE ONE --fixed-mask OTHER_ONE --moving-mask OTHER_ONE",
        "compound MANY OTHER",
        "breathhold MANY --mask OTHER_ONE",
        "track MANY --exhale OTHER_ONE",
        "pet MANY --motion OTHER",
        "pet OTHER --motion RESULT --binning amplitude",
        "plan RESULT --contour OTHER_ONE --contour-frame 0",
    ],
)
def test_wherever_two_inputs_meet_they_must_be_of_one_patient(annas, refusal, tmp_path, words):
    folders = {"RESULT": annas[1]}
    for name in {"ONE", "MANY", "OTHER", "OTHER_ONE"} & set(words.split()):
        write_stack(tmp_path / name, samples=1 if "ONE" in name else 2)
        folders[name] = of_patient(tmp_path / name, PatientID="5512" if "OTHER" in name else "8811934")
    line = refusal(*(folders.get(word, word) for word in words.split()))
    assert "different patients" in line
    assert "5512" not in line and "8811934" not in line


def test_a_folder_of_two_patients_is_not_one_scan_even_under_one_series_uid(refusal, tmp_path):
    write_stack(tmp_path / "scan")
    edit(tmp_path / "scan/a3", PatientID="5512")
    assert "different patients" in refusal("reconstruct", tmp_path / "scan")
    assert "different patients" in refusal("reconstruct", tmp_path / "scan", "--series", "all")


def test_dicom_is_written_only_into_the_study_that_holds_every_slice(annas, scan, refusal, tmp_path):
    copy = of_patient(shutil.copytree(annas[0], tmp_path / "copy"), PatientID="5512")
    assert "another patient" in refusal("plan", annas[1], "--dicom-of", copy)
    last = replace(scan.positions[-1], images=scan.positions[-1].images + 1)
    write_scan(tmp_path / "similar", replace(scan, positions=(*scan.positions[:-1], last)), 8)
    assert "does not hold" in refusal("plan", annas[1], "--dicom-of", of_patient(tmp_path / "similar"))


def test_a_result_keeps_too_little_to_identify_its_patient(annas):
    stored = b"".join(file.read_bytes() for file in annas[1].rglob("*") if file.is_file())
    for secret in ("8811934", "ller^Anna", "19570312"):
        assert all(secret.encode(encoding) not in stored for encoding in ("ascii", "utf-32-le"))
    mark = respmotion.open_reconstruction(annas[1]).scan.patient
    fitting = [n for n in range(50_000) if not mark.differs_from(Patient.of(str(n), "", "", ""))]
    assert 3 < len(fitting) < 30


def test_a_differing_frame_of_reference_is_noted(scan, tmp_path):
    volume = scan.unsorted(0)
    for name in ("fixed", "moving"):
        (tmp_path / name).mkdir()
        header = phantom_header("MR", 6)
        for k, image in enumerate(volume.voxels):
            write_slice(
                tmp_path / f"{name}/{k}",
                header,
                volume.grid.plane(k),
                image.astype(np.int16),
                InstanceNumber=k,
            )
    for moving, noted in (("moving", True), ("fixed", False)):
        report = respmotion.run(
            "register", tmp_path / "fixed", tmp_path / moving, output=tmp_path / str(noted)
        )
        assert any("frames of reference of FIXED and MOVING" in line for line in report["summary"]) == noted
