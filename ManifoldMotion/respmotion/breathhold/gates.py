"""Whether a frame was aligned well enough to be fused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.registration.engine import Registrar
from respmotion.registration.masks import dice
from respmotion.registration.pyramid import Images, voxel_size
from respmotion.registration.warping import resampled, warp
from respmotion.settings.register import EngineSettings
from respmotion.values import DisplacementField, Volume
from respmotion.values.sampling import LinearSampler

# Of its volume. The engine resists crushing below 0.45 and repairs folds, so a wrong field piles up just there.
_CRUSHED_BELOW = 0.5
_MOST_CRUSHED_PERCENT = 3.0
_MOST_ROUND_TRIP_MM = 4.0
_LEAST_BAND_DICE = 0.5
_LEAST_CORRELATION = 0.6
_MOST_CONTRAST = 0.12
_MOST_RESIDUAL = 2.5  # times the usual one


@dataclass(frozen=True)
class FrameQuality:
    crushed_percent: float  # of the organs, folded or all but
    round_trip_mm: float  # median, through a second registration the other way
    band_dice: float
    correlation: float
    residual: float  # RMS difference from the reference, as a share of the reference's deviation
    contrast: float  # its deviation, over the reference's


class Inspector:
    """Measures on a coarse grid, where noise hides little."""

    def __init__(self, reference: Volume, distance: Volume, band_voxels: float) -> None:
        size = voxel_size(reference.grid)
        self.mm = min(max(2 * size, 4), max(size, (reference.grid.spacing * reference.grid.shape).max() / 48))
        self.reference = Images.of(reference).shrunk(self.mm)
        self.grid, self.half_band = self.reference.grid, band_voxels * size / 2
        self.distance = distance
        depth = resampled(distance, self.grid).voxels
        self.organs, self.band = (
            depth <= max(depth.min(), self.mm),  # with their edge, since a lung has little else to show
            abs(depth) <= max(self.half_band, abs(depth).min()),
        )
        self.points = self.grid.points()

    def __call__(
        self, frames: Images, fields: Sequence[DisplacementField], distances: Sequence[Volume | None]
    ) -> list[FrameQuality]:
        soft = frames.shrunk(self.mm, 1.6)
        settings = EngineSettings(resolution=float(np.clip(1.6 * self.mm, 0.1, 16)))
        references = Images(self.reference.voxels.repeat(len(fields), 0), self.grid)
        backward = Registrar(soft, settings)(references, effort=0.6, jumps=False)
        volumes = [Volume(voxels, soft.grid) for voxels in soft.voxels]
        return list(map(self._quality, volumes, fields, backward, distances))

    def _quality(
        self, frame: Volume, field: DisplacementField, backward: DisplacementField, distance: Volume | None
    ) -> FrameQuality:
        voxels, seen = warp(frame, field, self.grid, sharp=False)
        inside = self.organs & seen if (self.organs & seen).any() else self.organs
        wanted, found = self.reference.voxels[0][inside].astype(float), voxels[inside].astype(float)
        covariance = np.mean((wanted - wanted.mean()) * (found - found.mean()))
        error = field.then(backward)
        if distance is None:
            # A mask carried by `field` would fit by construction, so the other registration carries it.
            depth, _ = warp(self.distance, error, self.grid, sharp=False)
        else:
            depth, _ = warp(distance, field, self.grid, sharp=False)
        band, own = (abs(depth) <= self.half_band) & seen, self.band & seen
        nodes = np.moveaxis(field.grid.to_indices(self.points[inside]), -1, 0)
        return FrameQuality(
            crushed_percent=100 * float(np.mean(LinearSampler(field.jacobian())(nodes) < _CRUSHED_BELOW)),
            round_trip_mm=float(np.median(np.linalg.norm(error.on(self.grid).vectors[:, inside], axis=0))),
            band_dice=dice(band, own),
            correlation=float(covariance / (wanted.std() * found.std() or np.inf)),
            residual=float(np.sqrt(np.mean((found - wanted) ** 2)) / (wanted.std() or 1)),
            contrast=float(
                voxels[seen | inside].std() / (self.reference.voxels[0][seen | inside].std() or 1)
            ),
        )


def failed_gates(qualities: Sequence[FrameQuality | None]) -> list[list[str]]:
    """The names of the gates that each frame fails. The reference, None, has none to pass."""
    residuals = [quality.residual for quality in qualities if quality]
    # Without noise the usual residual is next to nothing, and no measure of a fault.
    usual = max(float(np.percentile(residuals, 50, method="lower")), 0.08)

    def failed(quality: FrameQuality) -> list[str]:
        gates = {
            "Folding": quality.crushed_percent > _MOST_CRUSHED_PERCENT,
            "Inverse consistency": quality.round_trip_mm > _MOST_ROUND_TRIP_MM,
            "Boundary agreement": quality.band_dice < _LEAST_BAND_DICE,
            "Residual": quality.correlation < _LEAST_CORRELATION or quality.residual > _MOST_RESIDUAL * usual,
            "Contrast": abs(quality.contrast - 1) > _MOST_CONTRAST,
        }
        return [name for name, fails in gates.items() if fails]

    return [failed(quality) if quality else [] for quality in qualities]
