"""An external trace, smoothed, aligned in time, and believed only if the images bear it out."""

from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.registration.flow import from_exhale_to_inhale
from respmotion.values import Trace

_STEP_S = 0.04
_EMA_S = 0.15
_SAVGOL_S = 1.0
_DROPOUT_S = 0.5
_LAG_S = 1.0  # between a belt and the diaphragm
AGREEMENT = 0.8
_AGREEMENT_AFTER_SEARCH = 0.97  # among many offsets, a lesser fit is found by chance


@dataclass(frozen=True)
class TraceFit:
    signal: np.ndarray
    correlation: float  # with the images; negative if the trace was upside down
    offset: float  # seconds by which the trace is read later than its own times say

    @property
    def agrees(self) -> bool:
        return abs(self.correlation) >= AGREEMENT


def smoothed(trace: Trace, method: str) -> Trace:
    """Both filters are symmetric, so the trace is not delayed."""
    if method == "none" or trace.times is None or np.median(np.diff(trace.times)) > 2 * _EMA_S:
        return trace
    from scipy.signal import filtfilt, savgol_filter

    step = max(min(float(np.median(np.diff(trace.times))), _STEP_S), np.ptp(trace.times) / 2e6)
    times = np.linspace(trace.times[0], trace.times[-1], round(np.ptp(trace.times) / step) + 1)
    values, decay = np.interp(times, trace.times, trace.values), np.exp(-step / _EMA_S)
    if method == "savgol":
        values = savgol_filter(values, max(round(_SAVGOL_S / step) | 1, 5), 3, mode="nearest")
    else:
        values = filtfilt([1 - decay], [1, -decay], values, padlen=0)
    # A dropout stays one.
    after = np.searchsorted(trace.times, times).clip(1, len(trace.times) - 1)
    kept = trace.times[after] - trace.times[after - 1] < _DROPOUT_S
    kept[[0, -1]] = True
    return Trace(values[kept], times[kept], trace.on_clock)


def fit_trace(
    trace: Trace, from_images: np.ndarray, times: np.ndarray | None, start: float | None, kept: np.ndarray
) -> TraceFit:
    """Only the frames that are `kept` have a say."""
    if times is None and trace.times is not None and len(trace.values) != len(from_images):
        raise InputError("the frames have no times to match the trace by; give --frame-interval")
    nominal = trace.at(len(from_images), times, start)
    if times is None or trace.times is None:
        return _best(nominal[None], np.zeros(1), from_images, kept)
    clock = trace.clock_from(start)

    def best_of(offsets: np.ndarray) -> TraceFit:
        return _best(np.interp(offsets[:, None] + times, clock, trace.values), offsets, from_images, kept)

    near = best_of(np.linspace(-_LAG_S, _LAG_S, 51))
    earliest, latest = clock[0] - times[0], clock[-1] - times[-1]
    if near.agrees or latest <= earliest:
        return near
    # Recorders are often started well before the scan.
    anywhere = best_of(
        np.linspace(earliest, latest, min(round((latest - earliest) / _STEP_S) + 1, 10**7 // len(times)))
    )
    return anywhere if abs(anywhere.correlation) >= _AGREEMENT_AFTER_SEARCH else near


def _best(candidates: np.ndarray, offsets: np.ndarray, from_images: np.ndarray, kept: np.ndarray) -> TraceFit:
    centred, wanted = (
        candidates[:, kept] - candidates[:, kept].mean(1, keepdims=True),
        from_images[kept] - from_images[kept].mean(),
    )
    correlations = centred @ wanted / (np.linalg.norm(centred, axis=1) * np.linalg.norm(wanted)).clip(1e-30)
    best = abs(correlations).argmax()
    signal = from_exhale_to_inhale(candidates[best] * np.sign(correlations[best]))
    return TraceFit(signal, float(correlations[best]), float(offsets[best]))
