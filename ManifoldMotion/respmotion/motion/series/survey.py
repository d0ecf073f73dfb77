"""A first look at every frame, in miniature: how deep a breath it shows, and whether it is fit to be the reference."""

from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.parallel import each
from respmotion.registration.flow import BreathingFlow, breathing_direction, from_exhale_to_inhale
from respmotion.registration.pyramid import Images
from respmotion.registration.warping import resampled
from respmotion.states.exhale import Polarity, find_polarity, outer_fifths
from respmotion.values import Volume, VolumeSeries

_MINIATURE_MM = 7.0


@dataclass(frozen=True)
class Survey:
    signal: np.ndarray
    ordinary: np.ndarray  # frames that resemble at least one other as closely as frames usually do
    polarity: Polarity

    @classmethod
    def of(cls, series: VolumeSeries) -> "Survey":
        def miniature(frame: int) -> Volume:
            volume = series[frame]
            if len(volume.grid.axes) < 2:
                raise InputError(f"frame {frame} has fewer than two dimensions")
            shrunk = Images.of(volume).shrunk(
                min(_MINIATURE_MM, (volume.grid.spacing * volume.grid.shape).max() / 24)
            )
            return Volume(shrunk.voxels[0], shrunk.grid)

        small = each(miniature, range(len(series)), "Reading frames")
        images = np.array([resampled(volume, small[0].grid).voxels for volume in small])
        rows = (images - images.mean(0)).reshape(len(images), -1)
        gram = rows @ rows.T
        squared = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram + np.diag(np.full(len(rows), np.inf))
        # A deep breath is far from its nearest frame too, but no further than breathing takes frames apart.
        usual = np.percentile(squared[np.isfinite(squared)], 50)
        ordinary = squared.min(1) <= 4 * usual
        depths = np.zeros(len(images))
        flow = BreathingFlow(images[ordinary], small[0].grid)
        depths[ordinary] = flow.depths(breathing_direction([flow]))[0]
        depths[~ordinary] = depths[np.flatnonzero(ordinary)[squared[~ordinary][:, ordinary].argmin(1)]]
        usable = images[ordinary]
        low, high = (Volume(usable[end].mean(0), flow.grid) for end in outer_fifths(depths[ordinary]))
        polarity = find_polarity(depths, low, high)
        return cls(from_exhale_to_inhale(polarity.sign * depths, ordinary), ordinary, polarity)

    def reference(self, wanted: str, signal: np.ndarray, weights: np.ndarray) -> int:
        if wanted.isdecimal():
            if int(wanted) >= len(signal):
                raise InputError(f"--reference: the series has only the frames 0 to {len(signal) - 1}")
            return int(wanted)
        if wanted.startswith("end-") and not self.polarity.cue and np.ptp(signal):
            raise InputError(
                f"--reference {wanted}: the images do not show which end of "
                f"the breath that is; compare frames {self.polarity.exhale_frame} and "
                f"{self.polarity.inhale_frame}, and give its number as --reference"
            )
        ranked = np.flatnonzero(self.ordinary)[np.argsort(signal[self.ordinary], kind="stable")]
        if wanted == "mid-position":
            return int(ranked[abs(signal[ranked] - weights @ signal).argmin()])
        return int(ranked[{"median": len(ranked) // 2, "end-exhale": 0, "end-inhale": -1}[wanted]])


def time_weights(series: VolumeSeries) -> np.ndarray:
    """The share of the scan's time that each frame stands for. A pause in the scan counts for no frame."""
    if series.times is None or not (np.diff(series.times) > 0).all():
        return np.full(len(series), 1 / len(series))
    spans = np.gradient(series.times)
    spans = spans.clip(None, 3 * np.median(spans))
    return spans / spans.sum()
