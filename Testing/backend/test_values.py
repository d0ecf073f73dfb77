import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from respmotion import AlignSettings, InputError
from respmotion.settings.base import parse_frames
from respmotion.values import Grid, Trace, Volume
from respmotion.values.itk import grid_of, to_itk
from respmotion.values.sampling import LinearSampler
from support.dicom import AXIAL, oblique


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_places_voxels_where_itk_does(seed):
    grid = oblique(seed)
    image = to_itk(np.zeros(grid.shape), grid)
    assert grid.points()[2, 3, 4] == pytest.approx(image.TransformIndexToPhysicalPoint((4, 3, 2)), abs=1e-4)
    assert grid.to_indices(grid.to_points((2, 3, 4))) == pytest.approx((2, 3, 4))
    assert grid_of(image).matches(grid) and not grid.matches(AXIAL)


@pytest.mark.parametrize("shape", [(7,), (5, 6), (4, 5, 6), (1, 5, 6)])
def test_linear_sampling_agrees_with_scipy_and_with_its_own_differences(shape):
    rng = np.random.default_rng(0)
    values = rng.random(shape)
    indices = rng.integers(-2, 8, (len(shape), 200)) + rng.uniform(0.1, 0.9, (len(shape), 200))
    sampled, slopes = LinearSampler(values).with_slopes(indices)
    assert sampled == pytest.approx(map_coordinates(values, indices, order=1, mode="nearest"), abs=1e-5)
    for step, slope in zip(0.05 * np.eye(len(shape))[..., None], slopes):
        assert slope == pytest.approx((LinearSampler(values)(indices + step) - sampled) / 0.05, abs=1e-3)


def test_values_are_valid_and_immutable_once_built():
    with pytest.raises(InputError):
        Grid((2, 2, 2), (0, 0, 0), np.ones((3, 3)))
    with pytest.raises(InputError):
        Volume(np.zeros((2, 2, 2)), AXIAL)
    with pytest.raises(ValueError, match="read-only"):
        Volume(np.zeros(AXIAL.shape), AXIAL).voxels[0] = 1


def test_a_trace_on_the_clock_meets_a_scan_across_midnight():
    trace = Trace(np.arange(10.0), 86395 + np.arange(10.0), on_clock=True)
    assert trace.at(2, np.array([0, 1.5]), start=1.0).tolist() == [6, 7.5]
    with pytest.raises(InputError, match="does not cover"):
        trace.at(2, np.array([0, 9.0]), start=1.0)


@pytest.mark.parametrize(
    "wrong", [{"mu": float("nan")}, {"dimensions": 0}, {"dimensions": 2.5}, {"method": "best"}]
)
def test_settings_name_the_option_that_is_wrong(wrong):
    with pytest.raises(InputError, match=f"--{next(iter(wrong))}"):
        AlignSettings(**wrong)


def test_frames_are_a_python_range():
    assert [parse_frames(text, 10) for text in ("2:8:3", "::5", "7")] == [
        range(2, 8, 3),
        range(0, 10, 5),
        range(7, 8),
    ]
    for text in ("a:b", "5:2", "10", "::0", "1:2:3:4"):
        with pytest.raises(InputError, match="--frames"):
            parse_frames(text, 10)
