"""A series as the networks need it. Import this only where torch is wanted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from respmotion.breathhold.surrogate import fit_trace
from respmotion.errors import InputError
from respmotion.learning.alignment import HORIZON, SignalReader, train_reader
from respmotion.learning.unetr import Segmenter, seen_at, standardised
from respmotion.progress import track
from respmotion.states.measuring import thinned
from respmotion.values import Trace, Volume, VolumeSeries, separable

_MINIATURE = {3: (24, 24, 24), 2: (48, 48)}
_LONGEST_STEP_S = 0.25
_LEAST_SOLID = 0.7
_FEWEST_TO_JUDGE = 8  # frames, of which two can then be held out
_MOST_ERROR = 0.5  # a network that has learned nothing scores 1


def masks_from(segment: Callable[[Volume], Volume], series: VolumeSeries) -> VolumeSeries:
    packed = []
    for frame in track(range(len(series)), "Outlining organs"):
        mask = segment(series[frame])
        inside = mask.voxels > 0
        solid = separable.blurred(inside, mask.grid, 1.5 * mask.grid.spacing) > 0.5
        if not 0 < inside.mean() < 0.9 or solid[inside].mean() < _LEAST_SOLID:
            raise InputError(
                f"--model finds no organs in frame {frame}; it was not trained on images like these"
            )
        packed.append((np.packbits(inside), mask.grid))

    def unpacked(frame: int) -> Volume:
        bits, grid = packed[frame]
        return Volume(np.unpackbits(bits, count=int(np.prod(grid.shape))).reshape(grid.shape), grid)

    return VolumeSeries(len(series), unpacked)


@dataclass
class LearnedSignal:
    """A surrogate for `hold_breath`. Without a `reader`, one is trained on the series and kept here."""

    trace: Trace | None = None
    start: float | None = None
    encoder: Segmenter | None = None
    reader: SignalReader | None = None
    trace_used: bool = False
    held_out: tuple[int, ...] = ()  # the frames that training did not see
    held_out_error: float | None = None  # on those: RMS, over the deviation of the measured signal

    @property
    def generalises(self) -> bool | None:
        return None if self.held_out_error is None else self.held_out_error <= _MOST_ERROR

    def __call__(self, series: VolumeSeries, from_images: np.ndarray, kept: np.ndarray) -> np.ndarray:
        def miniature(volume: Volume) -> np.ndarray:
            return standardised(seen_at(volume, _MINIATURE[len(volume.grid.axes)]))[None]

        inputs = np.array(list(map(self.encoder.encoded if self.encoder else miniature, series)))
        if self.reader is None:
            self.reader = self._trained(inputs, series.times, from_images, kept)
        if inputs.shape[1:] != self.reader.mean.shape:
            raise InputError(
                "--surrogate-model was learned with another --model, or on another kind of series"
            )
        return from_images if self.generalises is False else self.reader(inputs)

    def _trained(
        self, inputs: np.ndarray, times: np.ndarray | None, from_images: np.ndarray, kept: np.ndarray
    ) -> SignalReader:
        """A network can repeat whatever taught it, so frames from all depths are held out to judge it by."""
        by_depth = np.flatnonzero(kept)[np.argsort(from_images[kept])]
        held = (
            thinned(by_depth[1:-1], len(by_depth) // 4) if len(by_depth) >= _FEWEST_TO_JUDGE else by_depth[:0]
        )
        taught = np.setdiff1d(by_depth, held)
        reader = train_reader(
            inputs[taught], self._windows(times, from_images, kept)[taught], from_images[taught]
        )
        if len(held):
            misses = reader(inputs[held]) - from_images[held]
            self.held_out = tuple(sorted(held.tolist()))
            self.held_out_error = float(np.sqrt(np.mean(misses**2)) / (from_images[kept].std() or 1))
        return reader

    def _windows(self, times: np.ndarray | None, from_images: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """From the trace, if what is left of it fits the images; else from the images."""

        def ahead(signal: np.ndarray) -> np.ndarray:
            return np.lib.stride_tricks.sliding_window_view(
                np.append(signal, [np.nan] * HORIZON), HORIZON + 1
            )

        trace = self.trace
        if trace is None:
            return ahead(from_images)
        if trace.times is None or times is None:
            fit = fit_trace(trace, from_images, times, self.start, kept)
            self.trace_used = fit.agrees
            return ahead(fit.signal if fit.agrees else from_images)
        clock = trace.clock_from(self.start)
        reach = max(1.5 * float(np.median(np.diff(clock))), _LONGEST_STEP_S)

        def heard(moments: np.ndarray) -> np.ndarray:
            after = np.searchsorted(clock, moments).clip(1, len(clock) - 1)
            return (abs(clock[after] - moments) < reach) & (abs(clock[after - 1] - moments) < reach)

        if (usable := kept & heard(times)).sum() < 4:
            return ahead(from_images)
        fit = fit_trace(trace, from_images[usable], times[usable], self.start, kept[usable])
        self.trace_used = fit.agrees
        if not fit.agrees:
            return ahead(from_images)
        moments = (
            times[:, None]
            + fit.offset
            + min(float(np.median(np.diff(times))), _LONGEST_STEP_S) * np.arange(HORIZON + 1)
        )
        values = np.interp(moments, clock, trace.values)
        return np.where(
            heard(moments), np.polyval(np.polyfit(values[usable, 0], from_images[usable], 1), values), np.nan
        )
