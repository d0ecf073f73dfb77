"""The paper's figures (section 4). They compare with the noisy reference frame, so they do not measure accuracy."""

import numpy as np
from scipy import ndimage

from respmotion.parallel import each
from respmotion.registration.pyramid import flat, voxel_size
from respmotion.registration.warping import resampled
from respmotion.values import Volume

_SIGMA_VOXELS = 1.5
_MOST_SIDE = 128  # larger volumes are measured in a box around the organs


def paper_measures(
    fused: Volume, reference: Volume, distance: Volume, band_voxels: float
) -> dict[str, float | None]:
    grid = fused.grid
    surface = distance.grid.points()[abs(distance.voxels) <= np.percentile(abs(distance.voxels), 1)]
    middle = grid.to_indices(surface[np.linalg.norm(surface - surface.mean(0), axis=1).argmin()])
    side = _MOST_SIDE if len(grid.axes) == 3 else max(grid.shape)
    firsts = (np.rint(middle) - side // 2).clip(0, (np.array(grid.shape) - side).clip(0)).astype(int)
    box = tuple(slice(first, first + side) for first in firsts)
    grid = grid.cropped(box)
    depth = flat(resampled(distance, grid).voxels, grid)
    inside, band = depth <= 0, abs(depth) <= band_voxels * voxel_size(grid) / 2
    if not inside.any() or not band.any():
        return dict.fromkeys(("ssim", "psnr_db", "esi_p95", "esi_p95_reference"))
    ours, theirs = (z_scored(flat(volume.voxels[box], grid), inside) for volume in (fused, reference))
    span, error = float(np.ptp(theirs[inside])), float(np.mean((ours - theirs)[inside] ** 2))
    edges = each(lambda image: edge_sharpness(image, band), (ours, theirs))
    return {
        "ssim": float(similarity_map(ours, theirs, span or 1)[inside].mean()),
        "psnr_db": float(10 * np.log10(span**2 / error)) if error and span else None,
        "esi_p95": edges[0],
        "esi_p95_reference": edges[1],
    }


def z_scored(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    values = image[region].astype(float)
    return (image.astype(np.float32) - np.float32(values.mean())) / np.float32(values.std() or 1)


def similarity_map(a: np.ndarray, b: np.ndarray, span: float) -> np.ndarray:
    """SSIM (Wang et al. 2004), with its Gaussian window."""
    mean_a, mean_b, squares, product = each(
        lambda image: ndimage.gaussian_filter(image, _SIGMA_VOXELS, truncate=3.5),
        (a, b, a * a + b * b, a * b),
    )
    means, both = mean_a**2 + mean_b**2, mean_a * mean_b
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    return (2 * both + c1) * (2 * (product - both) + c2) / ((means + c1) * (squares - means + c2))


def edge_sharpness(image: np.ndarray, band: np.ndarray) -> float:
    """ESI_p95, in deviations a voxel."""
    slopes = np.gradient(ndimage.gaussian_filter(image, _SIGMA_VOXELS))
    return float(np.percentile(np.linalg.norm([slope[band] for slope in slopes], axis=0), 95))
