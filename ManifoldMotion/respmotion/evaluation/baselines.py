"""The registrations that the Virtual Breath-Hold paper compares with. Each gives the moving image on the fixed one."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import SimpleITK as sitk

from respmotion.values import Volume
from respmotion.values.itk import to_itk


def _image(volume: Volume) -> sitk.Image:
    return to_itk(volume.voxels.astype(np.float32), volume.grid)


def _through(transform: sitk.Transform, fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    moved = sitk.Resample(moving, fixed, transform, sitk.sitkBSpline, useNearestNeighborExtrapolator=True)
    return sitk.GetArrayFromImage(moved)


def b_spline(fixed: Volume, moving: Volume) -> np.ndarray:
    """Three levels, ending with control points 8 voxels apart."""
    first, second, method = _image(fixed), _image(moving), sitk.ImageRegistrationMethod()
    transform = sitk.BSplineTransformInitializer(first, [max(round(n / 8), 1) for n in first.GetSize()])
    method.SetInitialTransform(transform)
    method.SetMetricAsMeanSquares()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([1, 1, 0.25], 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOff()
    method.SetOptimizerAsLBFGSB(numberOfIterations=15)
    return _through(method.Execute(first, second), first, second)


def demons(fixed: Volume, moving: Volume) -> np.ndarray:
    pair, field = (_image(fixed), _image(moving)), None
    method = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    method.SetNumberOfIterations(50)
    method.SetStandardDeviations(1.5)
    for factor in (4, 2, 1):
        first, second = (sitk.BinShrink(image, [factor] * 3) for image in pair)
        start: list = (
            [] if field is None else [sitk.Resample(field, first, useNearestNeighborExtrapolator=True)]
        )
        field = method.Execute(first, second, *start)
    return _through(sitk.DisplacementFieldTransform(field), *pair)


def syn(fixed: Volume, moving: Volume) -> np.ndarray:
    import tempfile

    import ants

    first, second = (
        ants.from_numpy(v.voxels.astype(np.float32), spacing=tuple(v.grid.spacing)) for v in (fixed, moving)
    )
    with tempfile.TemporaryDirectory() as folder:
        found = ants.registration(
            first,
            second,
            "SyNOnly",
            outprefix=f"{folder}/",
            initial_transform="identity",
            reg_iterations=(40, 20, 10),
        )
        moved = ants.apply_transforms(
            first, second, found["fwdtransforms"], "bSpline", defaultvalue=-1e6
        ).numpy()
    return np.where(moved > -1e5, moved, fixed.voxels)


def baselines() -> dict[str, Callable[[Volume, Volume], np.ndarray]]:
    return {"B-spline": b_spline, "Demons": demons} | ({"SyN": syn} if find_spec("ants") else {})
