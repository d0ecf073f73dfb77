"""`breathhold` for a slice-by-slice scan: one sharp volume from a reconstruction's slices and its motion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from respmotion.breathhold.slices.method import SharpVolume, hold_slices
from respmotion.errors import InputError
from respmotion.io.dicom.derived import DerivedSeries
from respmotion.io.dicom.folder import DicomFolder
from respmotion.io.images import VOLUME_ENDINGS, write_volume
from respmotion.io.scans import find_images
from respmotion.io.tables import write_table
from respmotion.jobs import JOBS
from respmotion.jobs.motion import say_disturbances
from respmotion.jobs.report import Report
from respmotion.jobs.wording import in_one_line
from respmotion.reconstruction.bins import sort_into_bins
from respmotion.reconstruction.methods import with_motion
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.store import MANIFEST, open_reconstruction
from respmotion.registration.warping import resampled
from respmotion.settings.base import settings_of
from respmotion.settings.breathhold import BreathholdSettings, FusionSettings
from respmotion.settings.reconstruct import ReconstructSettings
from respmotion.values import Volume

RECONSTRUCTION = "reconstruction"  # the folder, within the result, for that of a raw scan
_DEPTHS = 10  # bins, whose first and last are the ends of the breath, as in `plan`
_MOST_UNEXPLAINED = 0.4
_MOST_UNSEEN = 0.05
_FOR_VOLUMES = ("mask", "mask_frame", "model", "surrogate", "surrogate_model", "frame_interval")
_FOR_RAW_SCANS = ("trace", "series", "dicom")


@dataclass(frozen=True)
class HeldReconstruction(SharpVolume):
    reference: Volume  # the reconstruction's first stack in the same state, interpolated on the same grid
    frames: np.ndarray  # those whose mean state is held


def hold_reconstruction(
    result: Reconstruction, settings: FusionSettings | None = None, voxel_mm: float | None = None
) -> HeldReconstruction:
    """One sharp, isotropic volume in the state `settings.reference`, from every slice that the result trusts."""
    frames = _frames_in_state(result, (settings or FusionSettings()).reference)
    motion = with_motion(result).motion
    assert motion is not None
    sharp = hold_slices(result.scan, motion, motion.weights[frames].mean(0), result.usable, voxel_mm)
    stack = resampled(result.typical_of(frames), sharp.volume.grid)
    return HeldReconstruction(**vars(sharp), reference=stack, frames=frames)


def _frames_in_state(result: Reconstruction, reference: str) -> np.ndarray:
    if reference.isdecimal():
        if int(reference) >= len(result):
            raise InputError(f"--reference: the scan has only the frames 0 to {len(result) - 1}")
        return np.array([int(reference)])
    # Like the bins, these show the patient in one place, however they shifted.
    usable = np.flatnonzero(result.usable & (result.posture_of == 0))
    if not len(usable):
        raise InputError("every frame of the reconstruction has a low confidence; see its checks")
    if reference == "mid-position":
        return usable
    if reference == "median":
        return usable[np.argsort(result.signal[usable], kind="stable")[[len(usable) // 2]]]
    return sort_into_bins(result, _DEPTHS).members[0 if reference == "end-exhale" else -1]


def run(source: Path, settings: BreathholdSettings, report: Report) -> None:
    """`source` is a reconstruction's folder, or a raw scan, which is reconstructed first."""
    folder, derived = source, None
    _refuse(_FOR_VOLUMES, settings, "is for a series of volumes, and this is a slice-by-slice scan")
    if (source / MANIFEST).is_file():
        _refuse(_FOR_RAW_SCANS, settings, "needs the scan itself, and this is a reconstruction")
    else:
        folder = report.folder / RECONSTRUCTION
        derived = DerivedSeries(_dicom_file(source, settings.series)) if settings.dicom else None
        with report.timed("reconstruct"):
            wanted = ReconstructSettings(series=settings.series, navigator=settings.trace)
            JOBS["reconstruct"].run([source], folder, wanted, pictures=report.pictures)
    result = open_reconstruction(folder)
    report.inherit(folder)
    with report.timed("fuse"):
        held = hold_reconstruction(result, settings, settings.voxel)
    with report.timed("write"):
        _write(held, result, settings, report.folder)
        if derived:
            method = "Least squares of free-breathing slices"
            derived.write(report.folder / "dicom", held.volume, "Virtual breath-hold", method)
    _describe(held, result, settings, report)
    _check(held, result, report)
    if report.pictures:
        from respmotion.jobs.pictures.breathhold import draw_sharp_volume

        with report.timed("draw"):
            draw_sharp_volume(
                held.reference, held, result.signal, result.usable, report.folder / "overview.png"
            )


def _dicom_file(source: Path, series: str | None) -> Path | None:
    found = find_images(source)
    return found.choose(series)[0].slices[0].file if isinstance(found, DicomFolder) else None


def _refuse(names: tuple[str, ...], settings: BreathholdSettings, reason: str) -> None:
    for spec in settings_of(type(settings)):
        if spec.name in names and getattr(settings, spec.name) != spec.default:
            raise InputError(f"{spec.option} {reason}")


def _write(
    held: HeldReconstruction, result: Reconstruction, settings: BreathholdSettings, folder: Path
) -> None:
    volumes = {"breathhold": held.volume, "reference": held.reference, "uncertainty": held.uncertainty}
    for name, volume in volumes.items():
        write_volume(folder / (name + VOLUME_ENDINGS[settings.format]), volume)
    times = result.scan.timing.times
    clock = {"frame": range(len(result))} | ({} if times is None else {"time": times})
    columns = {"position": result.scan.position_of, "signal": result.signal, "weight": held.weights}
    write_table(folder / "weights.csv", clock | columns)


def _describe(
    held: HeldReconstruction, result: Reconstruction, settings: BreathholdSettings, report: Report
) -> None:
    grid, understood = held.volume.grid, result.scan.summary()
    frame = (
        None if settings.reference in ("mid-position", "end-exhale", "end-inhale") else int(held.frames[0])
    )
    report.add(
        inputs=understood,
        volume=grid.summary(),
        reference_frame=frame,
        left_out=np.flatnonzero(~result.usable).tolist(),
        unexplained=held.unexplained,
        unseen=held.unseen,
    )
    state = settings.reference if frame is None else f"frame {frame}"
    report.say(
        in_one_line(understood),
        f"Fused {(held.weights > 0).sum()} of the slices at {state}, into voxels of {grid.spacing[0]:.3g} mm.",
    )
    say_disturbances(result.findings, report)
    if settings.save_fields:
        report.say("A slice-by-slice scan has no field for each frame; its reconstruction holds the motion.")


def _check(held: HeldReconstruction, result: Reconstruction, report: Report) -> None:
    if held.unexplained is None:
        report.check("Slices agree", None, "There are too few slices to hold any out, or they hardly move.")
    else:
        passed = held.unexplained <= _MOST_UNEXPLAINED
        detail = f"Of what breathing changes in held-out slices, the volume and its motion miss {held.unexplained:.0%}."
        remedy = "" if passed else " The motion does not fit them, so the volume is blurred or misplaced."
        report.check("Slices agree", passed, detail + remedy)
    passed = held.unseen <= _MOST_UNSEEN
    remedy = "" if passed else " It is interpolated; scan without gaps, or add a second orientation."
    report.check("Coverage", passed, f"{held.unseen:.0%} of the volume lies in no usable slice.{remedy}")
    passed = bool(result.trusted[held.frames].all())
    detail = "It is that of frames whose confidence is high."
    if not passed and len(held.frames) > 1:
        detail = "It is that of frames whose confidence is low; see the reconstruction's checks."
    elif not passed:
        detail = f"Frame {held.frames[0]} has a low confidence, so its state is a guess; choose another --reference."
    report.check("Held state", passed, detail)
