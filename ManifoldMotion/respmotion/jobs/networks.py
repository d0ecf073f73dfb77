"""Networks from files, which cannot run code, and a fusion that uses them."""

import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from respmotion.breathhold.learned import LearnedSignal, masks_from
from respmotion.breathhold.method import BreathHold, hold_breath
from respmotion.breathhold.surrogate import smoothed
from respmotion.errors import InputError, one_line
from respmotion.io.archives import opening, read_archive, write_archive
from respmotion.io.tables import read_text
from respmotion.jobs.report import Report
from respmotion.learning.alignment import SignalReader
from respmotion.learning.bundles import BundleSegmenter
from respmotion.learning.unetr import Segmenter
from respmotion.settings.breathhold import BreathholdSettings
from respmotion.values import Trace, Volume, VolumeSeries

FORMAT_VERSION = 1
MODEL, SURROGATE = "model.npz", "surrogate.npz"


def load_segmenter(path: Path) -> Callable[[Volume], Volume]:
    """What `train` wrote, a MONAI bundle's folder, or a checkpoint beside its configuration."""
    file = next((file for file in (path, path / MODEL, path / "models/model.pt") if file.is_file()), None)
    if file is None:
        raise InputError(f"{path}: holds neither {MODEL} nor a MONAI bundle's models/model.pt")
    places = (
        file.with_suffix(".json"),
        file.with_name("inference.json"),
        file.parent.parent / "configs/inference.json",
    )
    config = next((place for place in places if place.is_file()), None)
    if file.suffix != ".npz" and config is None:
        raise InputError(
            f"{file}: weights alone do not say how images are prepared; put MONAI's inference.json beside them"
        )
    with opening("the model", file):
        try:
            if config is None or file.suffix == ".npz":
                return Segmenter.from_arrays(read_archive(file.read_bytes(), FORMAT_VERSION))
            return BundleSegmenter(json.loads(read_text(config)), torch.load(file, "cpu", weights_only=True))
        except pickle.UnpicklingError:
            raise InputError(
                "it holds more than weights, and could run code; save its state_dict alone"
            ) from None
        except (RuntimeError, AttributeError) as error:
            raise InputError(one_line(error)[:160]) from None


def load_reader(path: Path) -> SignalReader:
    file = path / SURROGATE if path.is_dir() else path
    with opening("the surrogate", file):
        return SignalReader.from_arrays(read_archive(file.read_bytes(), FORMAT_VERSION))


def hold_with_networks(
    series: VolumeSeries,
    masks: VolumeSeries | None,
    trace: Trace | None,
    start: float | None,
    settings: BreathholdSettings,
    report: Report,
) -> BreathHold:
    segment = load_segmenter(settings.model) if settings.model else None
    reader = load_reader(settings.surrogate_model) if settings.surrogate_model else None
    masks = masks_from(segment, series) if segment else masks
    if not settings.learns:
        return hold_breath(series, settings, masks=masks, trace=trace, start=start)
    encoder = segment if isinstance(segment, Segmenter) else None
    learned = LearnedSignal(trace and smoothed(trace, settings.smoothing), start, encoder, reader)
    held = hold_breath(series, settings, masks=masks, surrogate=learned)
    if learned.reader and not reader:
        write_archive(report.folder / SURROGATE, learned.reader.as_arrays(), FORMAT_VERSION)
        _check_held_out(learned, report)
    elif held.trace:
        detail = f"It correlates with the measured motion at {abs(held.trace.correlation):.2f}."
        report.check("Learned signal fits the images", held.trace.agrees, detail, essential=False)
    if learned.generalises is False:
        held = replace(held, trace=None)  # the measured signal stood in for it
    if trace:
        detail = "The signal was learned from " + ("both." if learned.trace_used else "the images alone.")
        report.check("Trace fits the images", learned.trace_used, detail, essential=False)
    return held


def _check_held_out(learned: LearnedSignal, report: Report) -> None:
    detail = "There are too few frames to hold any out."
    if learned.held_out_error is not None:
        detail = (
            f"On {len(learned.held_out)} frames that it never saw, it misses the measured motion by "
            f"{learned.held_out_error:.0%} of that motion's deviation."
        )
    report.check("Learned signal on held-out frames", learned.generalises, detail)
