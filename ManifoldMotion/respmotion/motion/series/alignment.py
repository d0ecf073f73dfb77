"""The field from the reference to every frame: first roughly, then against a quiet template."""

from dataclasses import dataclass

import numpy as np

from respmotion.motion.series.fusion import fuse
from respmotion.motion.series.modes import FEWEST_FRAMES, shared_motion
from respmotion.parallel import each
from respmotion.registration.batches import in_batches
from respmotion.registration.engine import Registrar, without_folds
from respmotion.registration.pyramid import Images, level_spacings, voxel_size
from respmotion.registration.warping import resampled, warp
from respmotion.settings.register import EngineSettings
from respmotion.values import DisplacementField, Volume, VolumeSeries

type Fields = list[DisplacementField]

# Stiffer than for a lone pair: single frames are noisy, and later steps restore detail.
_ROUGH_SMOOTHNESS, _FINE_SMOOTHNESS = 2.0, 1.5
_EVIDENCE = 0.4  # by which the reference's own field must beat the shared motion


@dataclass(frozen=True)
class Alignment:
    series: VolumeSeries
    reference: int
    ordinary: np.ndarray  # frames that may shape what all frames share
    distances: VolumeSeries | None  # to the organs' surface, if each frame has a mask

    @property
    def finest(self) -> float:
        """Single frames are too noisy to be registered at their own voxel size."""
        grid = self.series[self.reference].grid
        size = voxel_size(grid)
        return level_spacings(grid, min(max(1.6 * size, 2), max(4, size)))[-1]

    def images(self, frame: int) -> Images:
        volume = self.series[frame]
        return Images.of(volume, resampled(self.distances[frame], volume.grid) if self.distances else None)

    def roughly(self, signal: np.ndarray) -> Fields:
        """The deepest and shallowest breath get a full search; the others start between them."""
        rough = max(5.6, self.finest)
        settings = EngineSettings(resolution=min(rough, 16), smoothness=_ROUGH_SMOOTHNESS)
        registrar = Registrar(self.images(self.reference), settings)
        rest, depths = DisplacementField.zero(registrar.levels[-1].nodes), signal - signal[self.reference]
        usable = np.flatnonzero(self.ordinary)
        ends = [usable[depths[usable].argmin()], usable[depths[usable].argmax()]]
        searched = each(lambda frame: registrar(self.images(frame))[0], ends, "Finding the motion")
        end, field = max(zip(ends, searched), key=lambda pair: abs(depths[pair[0]]))
        known = dict(zip(ends, searched)) | {self.reference: rest}

        def register(images: Images, frames: list[int]) -> Fields:
            if all(frame in known for frame in frames):
                return [known[frame] for frame in frames]
            starts = [field.scaled(np.clip(depths[frame] / (depths[end] or 1), -1, 1)) for frame in frames]
            found = registrar(images, starts, coarsest=2 * rough, effort=0.5, jumps=False)
            return [known.get(frame, own) for frame, own in zip(frames, found)]

        return in_batches(register, self.series, "Aligning frames", self.distances)

    def finely(self, rough: Fields, organs: Volume, distance: Volume) -> Fields:
        others = self.ordinary & (np.arange(len(rough)) != self.reference)
        starts, finest = rough, self.finest
        if others.sum() >= FEWEST_FRAMES:
            shared = shared_motion(rough, others)
            # What the model predicts for the reference is its noise, which every field has picked up.
            starts = [shared.field_of(weights - shared.weights[self.reference]) for weights in shared.weights]
        template = self._template(starts, others, organs, finest)
        settings = EngineSettings(resolution=min(finest, 16), smoothness=_FINE_SMOOTHNESS)
        registrar = Registrar(Images.of(template, resampled(distance, template.grid)), settings)

        def register(images: Images, frames: list[int]) -> Fields:
            own = [starts[frame] if self.ordinary[frame] else rough[frame] for frame in frames]
            return registrar(images, own, coarsest=1.6 * max(finest, 4), effort=0.5, jumps=False)

        fields = in_batches(register, self.series, "Refining", self.distances)
        modelled = shared_motion(fields, self.ordinary).field(self.reference)
        own = registrar.where_evident(
            self.images(self.reference), modelled, fields[self.reference], _EVIDENCE
        )
        fields = seen_from(own, fields)
        fields[self.reference] = DisplacementField.zero(own.grid)
        return fields

    def _template(self, fields: Fields, frames: np.ndarray, organs: Volume, mm: float) -> Volume:
        grid = self.series[self.reference].grid.coarsened(mm)

        def aligned(frame: int) -> tuple[np.ndarray, np.ndarray]:
            soft = Images.of(self.series[frame]).shrunk(mm, 1.6)
            return warp(Volume(soft.voxels[0], soft.grid), fields[frame], grid)

        reference = Volume(aligned(self.reference)[0], grid)
        return fuse(reference, 1, aligned, [(int(n), 1) for n in np.flatnonzero(frames)], organs, "").volume


def seen_from(origin: DisplacementField, fields: Fields) -> Fields:
    """The same mappings, from where `origin` takes each point."""
    back = origin.inverse()
    return each(lambda field: without_folds([back.then(field)])[0], fields)
