"""Frames sorted into breathing bins, by depth or by phase."""

from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.reconstruction.result import Reconstruction
from respmotion.values import VolumeSeries

_SMALLEST_BREATH = 0.3  # of a usual one
_FEWEST_SLICES_A_BREATH = 3
_LONGEST_BREATH = 2.5  # times the usual: past it, the scan or the patient paused


@dataclass(frozen=True)
class Bins:
    result: Reconstruction
    names: list[str]
    bin_of: np.ndarray  # for each frame; -1 if it is in none
    members: list[np.ndarray]  # the frames that stand for each bin: its own, or else the nearest one

    def volumes(self, stack: int = 0) -> VolumeSeries:
        return VolumeSeries(len(self.names), lambda n: self.result.typical_of(self.members[n], stack))

    def summary(self) -> list[dict]:
        """`gaps` counts the positions that acquired no slice in that bin."""
        scan = self.result.scan
        return [
            {
                "name": name,
                "frames": int((own := self.bin_of == number).sum()),
                "gaps": len(scan.positions) - len(np.unique(scan.position_of[own])),
            }
            for number, name in enumerate(self.names)
        ]


def sort_into_bins(result: Reconstruction, count: int, binning: str = "amplitude") -> Bins:
    """Amplitude runs from exhale to inhale. Phase starts at inhale, as a 4D CT's does."""
    if binning == "phase":
        apart = abs(
            (count * breathing_phase(result)[:, None] - np.arange(count) + count / 2) % count - count / 2
        )
        names = [f"phase {100 * n / count:.3g}%" for n in range(count)]
    else:
        apart = abs((count - 1) * result.signal[:, None] - np.arange(count))
        names = [f"{100 * n / (count - 1):.0f}% inhaled" for n in range(count)]
    apart = np.nan_to_num(apart, nan=np.inf)
    bin_of = np.where((apart.min(1) <= 0.5) & result.usable, apart.argmin(1), -1)
    # Bins show the patient in one place, however they shifted.
    settled = result.posture_of == 0
    own = [np.flatnonzero((bin_of == n) & settled) for n in range(count)]
    # A spoilt slice's depth is only a guess, so it cannot stand for a bin that has none of its own.
    apart[result.findings.get("corrupt_frames", [])] = np.inf
    apart[~settled] = np.inf
    members = [frames if len(frames) else apart[:, n].argmin(keepdims=True) for n, frames in enumerate(own)]
    return Bins(result, names, bin_of, members)


def breathing_phase(result: Reconstruction) -> np.ndarray:
    """From 0 to 1, evenly in time from one end-inhale to the next. NaN outside whole breaths."""
    from scipy.signal import find_peaks

    times, signal = result.scan.timing.slice_times, result.signal
    if times is None:
        raise InputError("--binning phase needs a time for each slice; sort by amplitude instead")
    peaks = find_peaks(signal, prominence=_SMALLEST_BREATH)[0]
    if len(peaks) < 3 or np.median(np.diff(peaks)) <= _FEWEST_SLICES_A_BREATH:
        raise InputError(
            "--binning phase: the slices are too far apart to follow each breath; sort by amplitude"
        )
    before, top, after = (signal[peaks + n] for n in (-1, 0, 1))
    vertices = peaks + (after - before) / (2 * (2 * top - before - after)).clip(1e-9)
    inhales = np.interp(vertices, np.arange(len(times)), times)
    cycle = np.interp(times, inhales, np.arange(len(inhales)), left=np.nan, right=np.nan)
    periods = np.diff(inhales)
    paused = np.flatnonzero(periods > _LONGEST_BREATH * np.median(periods))
    return np.where(np.isin(np.floor(cycle), paused), np.nan, cycle % 1)
