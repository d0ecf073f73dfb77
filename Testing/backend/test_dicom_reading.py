import json
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import RLELossless

from respmotion import InputError, ScanSettings, read_scan, read_volume, write_volume
from respmotion.io import itk_paths
from respmotion.simulation.export import acquisition_tags, phantom_header
from respmotion.values import Grid
from support.dicom import (
    AXIAL,
    edit,
    in_order,
    marks,
    oblique,
    timed,
    write_enhanced,
    write_mosaics,
    write_stack,
)


@pytest.mark.parametrize("seed", range(5))
def test_an_oblique_stack_keeps_its_place_and_its_time_order(tmp_path, seed):
    write_stack(tmp_path, oblique(seed))
    scan = read_scan(tmp_path)
    assert marks(scan) == in_order()
    assert scan.stacks[0].grid.matches(oblique(seed))
    assert scan.position_of[:3].tolist() == [0, 2, 1]
    assert (scan.timing.kind, scan.timing.source) == ("per-slice", "AcquisitionTime")


def test_a_scan_across_midnight_stays_in_order(tmp_path):
    write_stack(tmp_path, tags=lambda p, s: acquisition_tags(12 * 3600 - 5.5 + 3 * s + p))
    scan = read_scan(tmp_path)
    assert marks(scan) == in_order()
    assert scan.timing.times == pytest.approx(np.arange(12))


@pytest.mark.parametrize(
    ("tags", "kind", "source"),
    [
        (lambda p, s: acquisition_tags(2.5 * s), "per-sweep", "AcquisitionTime"),
        (lambda p, s: acquisition_tags(int(0.6 * (3 * s + p))), "per-sweep", "AcquisitionTime"),
        (lambda p, s: {"TriggerTime": 900 * s + 300 * p, **acquisition_tags(0)}, "per-slice", "TriggerTime"),
        (
            lambda p, s: {"TemporalPositionIdentifier": s, "InstanceNumber": 9 - s},
            "none",
            "TemporalPositionIdentifier",
        ),
        (lambda p, s: {"InstanceNumber": 4 * p + s, **acquisition_tags(0)}, "none", "InstanceNumber"),
        (
            lambda p, s: {"InstanceNumber": s, "TriggerTime": 90 - s, "HeartRate": 60},
            "none",
            "InstanceNumber",
        ),
    ],
)
def test_the_order_comes_from_the_best_tag_and_times_are_never_invented(tmp_path, tags, kind, source):
    write_stack(tmp_path, tags=tags)
    scan = read_scan(tmp_path)
    assert marks(scan) == in_order()
    assert (scan.timing.kind, scan.timing.source) == (kind, source)


def test_file_names_never_give_the_order(tmp_path):
    write_stack(tmp_path, tags=lambda p, s: {"InstanceNumber": 1})
    with pytest.raises(InputError, match="order is unknown"):
        read_scan(tmp_path)


def test_enhanced_frames_are_grouped_and_ordered(tmp_path):
    write_enhanced(tmp_path / "all", oblique(1), 4)
    scan = read_scan(tmp_path / "all")
    assert marks(scan) == in_order()
    assert scan.stacks[0].grid.matches(oblique(1))
    assert scan.timing.source == "FrameAcquisitionDateTime"


@pytest.mark.parametrize("way", [1, -1])
def test_a_mosaic_is_cut_into_placed_and_timed_slices(tmp_path, way):
    grid = Grid(AXIAL.shape, AXIAL.origin, AXIAL.steps * [[way], [1], [1]])
    write_mosaics(tmp_path, grid, 4, [0, 2000, 1000])
    scan = read_scan(tmp_path)
    assert marks(scan)[::way] == in_order()
    assert scan.positions[::way][2].plane.origin == pytest.approx(grid.plane(2).origin)
    assert scan.timing.times == pytest.approx(np.arange(12))


def test_orientations_and_unequal_counts_share_one_scan(tmp_path):
    header = write_stack(tmp_path, skip=[(1, 3)])
    crossing = Grid((1, 5, 5), (0, 0, 0), [(0, 4, 0), (0, 0, -2), (2, 0, 0)])
    write_stack(tmp_path, crossing, tags=lambda p, s: timed(3, s), header=header, prefix="b")
    scan = read_scan(tmp_path)
    assert scan.counts.tolist() == [4, 3, 4, 4]
    assert [stack.grid.orientation for stack in scan.stacks] == ["axial", "coronal"]


def test_a_lost_position_is_interpolated_in_its_true_place_and_named(tmp_path):
    grid = Grid.axial((5, 6, 8), 4)
    write_stack(tmp_path, grid, skip=[(2, s) for s in range(4)])
    scan = read_scan(tmp_path)
    assert scan.stacks[0].grid.matches(grid)
    assert scan.unsorted(0).voxels[:, 0, 0].tolist() == [0, 100, 200, 300, 400]
    assert "interpolated" in scan.summary()["notes"][0]


def test_strays_and_copies_are_left_out_and_counted(tmp_path):
    write_stack(tmp_path)
    (tmp_path / "notes.txt").write_text("breathe in")
    shutil.copy(tmp_path / "a1", tmp_path / "a1 copy")
    scan = read_scan(tmp_path)
    assert marks(scan) == in_order()
    assert len(scan.notes) == 2


def test_other_series_are_listed_and_never_mixed(tmp_path, command, refusal):
    write_stack(tmp_path)
    other = phantom_header("MR", 5)
    other.SeriesNumber = 7
    write_stack(tmp_path, samples=2, header=other, prefix="b")
    assert "--series" in refusal("reconstruct", tmp_path)
    listed = json.loads(command("info", tmp_path, "--json"))["series"]
    assert [(series["series"], series["images"]) for series in listed] == [("1", 12), ("7", 6)]
    assert marks(read_scan(tmp_path, ScanSettings(series="7"))) == in_order(samples=2)
    assert "frame of reference" in refusal("reconstruct", tmp_path, "--series", "all")


def test_phase_images_and_echoes_are_series_of_their_own(tmp_path):
    header = write_stack(tmp_path, tags=lambda p, s: timed(p, s) | {"EchoNumbers": 1})
    write_stack(tmp_path, header=header, prefix="b", tags=lambda p, s: timed(p, s) | {"EchoNumbers": 2})
    header.ImageType = ["ORIGINAL", "PRIMARY", "P"]
    write_stack(tmp_path, header=header, prefix="c")
    with pytest.raises(InputError, match=r"1-echo1 .* 1-echo2 .* 1-phase-echo2"):
        read_scan(tmp_path)


def test_each_slice_is_rescaled_by_its_own_slope(tmp_path):
    write_stack(tmp_path, tags=lambda p, s: timed(p, s) | {"RescaleSlope": 0.5 + s, "RescaleIntercept": -3})
    assert marks(read_scan(tmp_path))[1] == [(100 + s) * (0.5 + s) - 3 for s in range(4)]


def test_compressed_pixels_are_decoded(tmp_path):
    write_stack(tmp_path, tags=lambda p, s: timed(p, s) | {"RescaleSlope": 2, "RescaleIntercept": -3})
    expected = marks(read_scan(tmp_path))
    for file in tmp_path.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.compress(RLELossless)
        dataset.save_as(file)
    assert marks(read_scan(tmp_path)) == expected


def test_our_geometry_agrees_with_gdcm(tmp_path):
    write_stack(tmp_path, oblique(3), samples=1)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    ours = read_scan(tmp_path).stacks[0].grid
    assert ours.to_points((2, 5, 7)) == pytest.approx(
        theirs.TransformIndexToPhysicalPoint((7, 5, 2)), abs=1e-3
    )


def test_a_file_cut_anywhere_is_named(tmp_path):
    write_stack(tmp_path)
    whole = (tmp_path / "a3").read_bytes()
    for length in range(0, len(whole), 3):
        (tmp_path / "a3").write_bytes(whole[:length])
        with pytest.raises(InputError, match="a3: the file is truncated"):
            read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 3}, "mixed matrix sizes"),
        ({"Rows": 60000}, "past the limits"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "orientation is not valid"),
    ],
)
def test_one_odd_header_is_refused_with_its_file(tmp_path, refusal, tags, cause):
    write_stack(tmp_path)
    edit(tmp_path / "a3", **tags)
    line = refusal("reconstruct", tmp_path)
    assert cause in line and "a3" in line


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("DERIVED/PRIMARY/IP/IP/DERIVED", "DERIVED/PRIMARY/OP/OP/DERIVED", ["1-in-phase", "1-opposed-phase"]),
        ("ORIGINAL/PRIMARY/M/IN_PHASE", "ORIGINAL/PRIMARY/M/OUT_PHASE", ["1-in-phase", "1-opposed-phase"]),
        ("DERIVED/PRIMARY/F/F/DERIVED", "DERIVED/PRIMARY/FF/FF/DERIVED", ["1-fat", "1-fat-fraction"]),
        ("ORIGINAL/PRIMARY/M_SE/M/SE", "ORIGINAL/PRIMARY/T2 MAP/T2/SE", ["1-m-se-m", "1-t2-map-t2"]),
        ({"EchoTime": 2.3}, {"EchoTime": 4.6}, ["1-te2.3", "1-te4.6"]),
        ({"DiffusionBValue": 50}, {"DiffusionBValue": 800}, ["1-b50", "1-b800"]),
    ],
)
def test_contrasts_that_share_a_series_are_never_mixed(tmp_path, first, second, names):
    header = phantom_header("MR", 5)
    for prefix, kind in (("a", first), ("b", second)):
        header.update(kind if isinstance(kind, dict) else {"ImageType": kind.split("/")})
        write_stack(tmp_path, header=header, prefix=prefix)
    for name in names:
        assert marks(read_scan(tmp_path, ScanSettings(series=name))) == in_order()
    with pytest.raises(InputError, match="kind of image"):
        read_scan(tmp_path, ScanSettings(series="all"))


def test_an_echo_time_that_varies_with_the_position_parts_nothing(tmp_path):
    write_stack(tmp_path, tags=lambda p, s: timed(p, s) | {"EchoTime": 1.2 + 0.1 * p})
    assert marks(read_scan(tmp_path)) == in_order()


def test_on_windows_itk_is_given_names_that_it_can_open(tmp_path, monkeypatch):
    """With stand-ins for the two calls that only Windows has."""
    locales, opened, read_image = [], [], sitk.ReadImage
    monkeypatch.setattr(itk_paths, "_ON_WINDOWS", True)
    monkeypatch.setattr(itk_paths, "_short_name", Path)
    monkeypatch.setattr(itk_paths.locale, "setlocale", lambda _, name: locales.append(name))
    monkeypatch.setattr(
        sitk, "ReadImage", lambda name, **more: opened.append(name) or read_image(name, **more)
    )
    write_stack(folder := tmp_path / "Müller")
    for file in folder.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.compress(RLELossless)
        dataset.save_as(file)
    scan = read_scan(folder)
    assert marks(scan) == in_order()
    assert len(opened) == 12 and all(name.isascii() for name in opened)
    write_volume(folder / "a.nrrd", scan.unsorted(0))
    assert read_volume(folder / "a.nrrd").grid.matches(AXIAL)
    assert locales == [".UTF8", ".UTF8"]
