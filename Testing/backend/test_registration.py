import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import respmotion
from respmotion.io.images import read_field, read_volume, write_field, write_volume
from respmotion.registration.engine import register, register_many, without_folds
from respmotion.registration.level import Level, Problem
from respmotion.registration.masks import signed_distance
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import warp
from respmotion.values import DisplacementField, Grid, Volume
from respmotion.values.itk import to_itk
from support.dicom import oblique

SMALL = Grid.axial((20, 24, 22), (4, 3, 3.5), (5, -20, 10))


def texture(grid, seed=0, sigma=1.5):
    noise = np.random.default_rng(seed).normal(size=grid.shape)
    return Volume(1000 * ndimage.gaussian_filter(noise, sigma).astype(np.float32), grid)


def smooth_field(grid, seed, mm):
    vectors = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, *grid.shape)), (0, 6, 6, 6))
    return DisplacementField(vectors * mm / abs(vectors).max(), grid)


def ball(grid, centre, radius):
    return Volume((np.linalg.norm(grid.points() - centre, axis=-1) < radius).astype(np.uint8), grid)


@pytest.mark.parametrize("grid", [SMALL, oblique(1, SMALL), oblique(2, Grid.axial((1, 40, 36), 2))])
@pytest.mark.parametrize("roughness", [0.5, 4])
def test_gradients_agree_with_finite_differences(grid, roughness):
    fixed, moving = (
        Images.of(texture(grid, n), signed_distance(ball(grid, grid.centre + n, 20), grid)).normalised()
        for n in (0, 3)
    )
    problem, rng = Problem(Level(fixed, 5.6), moving), np.random.default_rng(0)
    nodes = rng.normal(0, roughness, (len(grid.axes), 1, *problem.level.shape)).astype(np.float32)
    weights = problem.weights(nodes)
    for cost in (lambda n: problem.mismatch(n, weights), problem.level.regulariser):
        gradient = cost(nodes)[1]
        direction = (np.sign(gradient) * rng.random(nodes.shape)).astype(np.float32)
        numeric = (cost(nodes + 0.01 * direction)[0] - cost(nodes - 0.01 * direction)[0]) / 0.02
        assert numeric[0] == pytest.approx((gradient * direction).sum(), rel=0.02)


def test_30_mm_of_sliding_is_recovered_and_the_wall_stays(subject):
    grid, state = Grid.axial((60, 66, 94), (5, 3.5, 3.5), (-163, -114, -148)), np.array([30 / 18, 0, 0, 0])
    camera = subject.camera(grid)
    field = register(Volume(camera(state), grid), Volume(camera(0 * state), grid))
    rng = np.random.default_rng(0)
    liver = subject.anatomy.dome + np.array([0, 0, -65]) + rng.uniform(-20, 20, (200, 3))
    ribs = np.array([subject.anatomy.radii[0] - 14, 0, 30]) + rng.uniform(-1, 1, (200, 3)) * [4, 25, 20]
    for points, layer in ((liver, 1), (ribs, 0)):
        true = np.tensordot(state, subject.modes(points)[layer], 1)
        assert np.linalg.norm(field.at(points) - true, axis=1).mean() < 1.5
    assert field.jacobian().min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_is_found_between_oblique_grids_whatever_the_contrast(seed):
    grid = oblique(seed, Grid.axial((30, 36, 32), (4, 2.5, 3)))
    fixed, shift = texture(grid, seed, 2), np.random.default_rng(seed).uniform(-4, 4, 3)
    moved = Volume(fixed.voxels * 0.01 + 50, Grid(grid.shape, grid.origin + shift, grid.steps))
    other = Grid.axial((40, 40, 40), 3, grid.centre - 58)
    field = register(fixed, Volume(warp(moved, None, other)[0], other))
    assert abs(field.at(grid.centre[None]) - shift).max() < 0.5


def test_many_slices_are_registered_as_one_would_be():
    fixed = texture(Grid.axial((1, 60, 60), 2), sigma=2)
    shifts = [(n, -n / 2, 0) for n in range(5)]
    moving = [Volume(fixed.voxels, Grid.axial((1, 60, 60), 2, shift)) for shift in shifts]
    found = [field.at(fixed.grid.centre[None])[0] for field in register_many(fixed, moving)]
    assert np.allclose(found, shifts, atol=0.2)


def test_masks_guide_where_the_images_show_nothing():
    grid, shift = Grid.axial((32, 32, 32), 4), np.array([0, 0, 8])
    blank = np.zeros(grid.shape, np.float32)
    blank[0, 0, 0] = 1
    masks = (ball(grid, grid.centre, 30), ball(grid, grid.centre + shift, 30))
    field = register(Volume(blank, grid), Volume(blank, grid), masks=masks)
    assert np.allclose(field.at(grid.centre[None]), shift, atol=1.5)


def test_a_starting_field_leads_past_what_the_search_can_reach():
    fixed = texture(Grid.axial((1, 100, 100), 2), sigma=1)
    moving = Volume(fixed.voxels, Grid.axial((1, 100, 100), 2, (60, 0, 0)))
    start = DisplacementField(
        np.broadcast_to(np.reshape([58.5, 1, 0], (3, 1, 1, 1)), (3, 1, 100, 100)), fixed.grid
    )
    assert np.allclose(register(fixed, moving, start=start).at(fixed.grid.centre[None]), (60, 0, 0), atol=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_field_then_its_inverse_returns(seed):
    field = smooth_field(oblique(seed, SMALL), seed, 6)
    assert abs(field.inverse().then(field).vectors).max() < 0.03
    assert abs(field.then(field.inverse()).vectors[:, 3:-3, 3:-3, 3:-3]).max() < 0.1


def test_the_jacobian_of_an_affine_map_is_its_determinant():
    grid, matrix = oblique(4, SMALL), np.random.default_rng(0).normal(0, 0.2, (3, 3))
    field = DisplacementField(np.tensordot(matrix, grid.coordinates(), 1), grid)
    assert np.allclose(field.jacobian(), np.linalg.det(np.eye(3) + matrix), atol=1e-3)


def test_folds_are_removed():
    field = DisplacementField(np.random.default_rng(0).normal(0, 2.5, (3, *SMALL.shape)), SMALL)
    assert field.jacobian().min() < 0 < without_folds([field])[0].jacobian().min()


def test_sharp_warping_beats_a_cubic_spline_on_fine_detail():
    grid = Grid.axial((24, 24, 24))
    offset = np.reshape([0.3, 0.45, 0.2], (3, 1, 1, 1))
    wave, true = (np.sin(1.9 * (grid.coordinates() + shift)).prod(0) for shift in (0, offset))
    field = DisplacementField(np.broadcast_to(offset, (3, *grid.shape)), grid)
    ours, cubic = warp(Volume(wave, grid), field, grid)[0], ndimage.shift(wave, -offset.ravel()[::-1])
    inner = np.s_[6:-6, 6:-6, 6:-6]
    assert (ours - true)[inner].std() < (cubic - true)[inner].std()


def test_itk_applying_our_field_gives_our_warped_image(command, tmp_path):
    moving = texture(oblique(5, SMALL), sigma=2.5)
    fixed = Volume(warp(moving, smooth_field(moving.grid, 0, 4), moving.grid)[0], moving.grid)
    write_volume(tmp_path / "a.nrrd", fixed)
    write_volume(tmp_path / "b.nii.gz", moving)
    command("register", tmp_path / "a.nrrd", tmp_path / "b.nii.gz", "-o", tmp_path / "out", "--inverse")
    field = sitk.DisplacementFieldTransform(
        sitk.ReadImage(tmp_path / "out/field.nrrd", sitk.sitkVectorFloat64)
    )
    theirs = sitk.GetArrayFromImage(
        sitk.Resample(to_itk(moving.voxels, moving.grid), field, sitk.sitkBSpline)
    )
    ours, inner = read_volume(tmp_path / "out/warped.nrrd").voxels, np.s_[4:-4, 4:-4, 4:-4]
    assert (ours - theirs)[inner].std() < 0.02 * ours.std()
    assert (ours - fixed.voxels)[inner].std() < 0.3 * (moving.voxels - fixed.voxels)[inner].std()
    there, back = (read_field(tmp_path / f"out/{name}.nrrd") for name in ("field", "inverse"))
    assert abs(there.then(back).vectors[0][inner]).max() < 0.2


def test_what_cannot_be_registered_is_refused(refusal, tmp_path):
    files = {
        "a": texture(SMALL),
        "far": texture(Grid.axial(SMALL.shape, 3, (900, 0, 0))),
        "blank": Volume(np.zeros(SMALL.shape, np.int16), SMALL),
        "slice": texture(SMALL.plane(3)),
    }
    for name, volume in files.items():
        write_volume(tmp_path / f"{name}.nrrd", volume)
    a = tmp_path / "a.nrrd"
    for name, cause in {"far": "overlap", "blank": "blank", "slice": "a slice cannot"}.items():
        assert cause in refusal("register", a, tmp_path / f"{name}.nrrd")
    assert "not a displacement field" in refusal("register", a, a, "--start", a)
    with pytest.raises(respmotion.InputError, match="already exists"):
        write_field(a, DisplacementField.zero(SMALL))
