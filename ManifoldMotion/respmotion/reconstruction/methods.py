from dataclasses import asdict, replace

import numpy as np

from respmotion.errors import InputError
from respmotion.io.traces import read_trace
from respmotion.motion.slices.fit import fit_slices
from respmotion.reconstruction.joint import reconstruct_jointly, states_of
from respmotion.reconstruction.result import Reconstruction
from respmotion.reconstruction.thesis import Datasets, match_slices
from respmotion.registration.flow import from_exhale_to_inhale
from respmotion.settings.reconstruct import AlignSettings
from respmotion.states.continuity import opposed_positions, read_by_neighbours
from respmotion.states.depth import scan_polarity, slice_depths
from respmotion.states.screening import screen
from respmotion.values import SliceScan
from respmotion.values.trace import Trace

_FEWEST_SAMPLES = 4  # at one position, where the others have more


def reconstruct(scan: SliceScan, settings: AlignSettings | None = None) -> Reconstruction:
    """Finds, for the instant of each slice, what every other position looked like."""
    settings = settings or AlignSettings()
    navigator = None
    if settings.navigator:
        if settings.method not in ("joint", "pbnav"):
            raise InputError(f"--navigator is not used by --method {settings.method}")
        navigator = _at_frames(read_trace(settings.navigator), scan)
    scan = _sortable(scan)
    navigator = None if navigator is None else navigator[: len(scan)]
    method = reconstruct_jointly if settings.method == "joint" else _as_in_the_thesis
    return _doubting(method(scan, navigator, settings))


def _at_frames(trace: Trace, scan: SliceScan) -> np.ndarray:
    times = scan.timing.slice_times
    if scan.cut_from and len(trace.values) == scan.cut_from[1] and (trace.times is None or times is None):
        return trace.values[scan.cut_from[0] :][: len(scan)]
    return trace.at(len(scan), times, scan.timing.start)


def with_motion(result: Reconstruction) -> Reconstruction:
    """The thesis's methods, and release 0.1.0, fitted no 3D motion. It is then fitted to their slices now."""
    return result if result.motion else replace(result, motion=fit_slices(states_of(result.scan)).model)


def _as_in_the_thesis(
    scan: SliceScan, navigator: np.ndarray | None, settings: AlignSettings
) -> Reconstruction:
    if settings.method == "sga-reg" and min(min(p.plane.shape[1:]) for p in scan.positions) < 4:
        raise InputError("--method sga-reg needs slices of at least 4 pixels a side")
    first = slice_depths(scan)
    changed = screen(scan, first)
    depths = read_by_neighbours(scan, first.images, first.depths, first.evidence)
    tables, embeddings = match_slices(Datasets(scan, first.images, depths, navigator), settings)
    chosen = scan.in_frame_order(tables)
    signal = first.evidence @ np.array([depth[samples] for depth, samples in zip(first.depths, chosen.T)])
    polarity = scan_polarity(scan, first.images, signal, settings.inhale_frame)
    signal = from_exhale_to_inhale(polarity.sign * signal)
    findings = {
        "polarity": asdict(polarity),
        "opposed_positions": opposed_positions(scan, first.images, first.depths, first.evidence, signal),
        "changed_at_frame": changed,
    }
    return Reconstruction(scan, settings.method, chosen, signal, tuple(embeddings), findings=findings)


def _doubting(result: Reconstruction) -> Reconstruction:
    """The frames on the shorter side of a lasting change get a low confidence, which keeps them out of the bins."""
    if (changed := result.findings["changed_at_frame"]) is None or result.confidence is None:
        return result
    shorter = (np.arange(len(result)) < changed) == (changed < len(result) / 2)
    return replace(result, confidence=np.where(shorter, 0.4, 1) * result.confidence)


def _sortable(scan: SliceScan) -> SliceScan:
    """Without the position at which a scan was stopped, if it had only just begun."""
    usual = np.median(scan.counts)
    if usual < 2:
        raise InputError(
            "the scan has one sample per position; sorting needs each position imaged many times"
        )
    scant = scan.counts < min(_FEWEST_SAMPLES, max(usual - 1, 2))
    if not scant.any():
        return scan
    kept = int(scan.counts[~scant].sum())
    for number in np.flatnonzero(scant):
        position = scan.positions[number]
        if position.frames[0] < kept:
            remedy = "add its missing files or remove the ones it has"
            if scan.cut_from:
                remedy = "let --keep-frames keep all of them or none"
            raise InputError(
                f"position {number} ({position.plane.orientation}) has only {len(position)} of the usual "
                f"{usual:.0f} samples, too few to sort; {remedy}"
            )
    note = f"Left out: the last {len(scan) - kept} slices, at a position that was only begun."
    return replace(scan.first(kept), notes=(*scan.notes, note))
