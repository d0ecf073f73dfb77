"""The charts of a reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from respmotion.reconstruction.result import Embedding, Reconstruction
from respmotion.settings.base import Settings, setting
from respmotion_slicer.charts import (
    BLUE,
    ORANGE,
    add_cursor,
    add_series,
    follow_frame,
    move_cursor,
    ramp,
    start_over,
)
from respmotion_slicer.scene import Node

_SHOWN = "RespiratoryMotion.Shown"  # on the chart: its group and axes
_COLOURS = 6
_AXES = tuple("12345678")


@dataclass(frozen=True, kw_only=True)
class ChartSettings(Settings):
    colour_by: str = setting(
        "Breathing depth",
        "Colour by",
        "In a good alignment, depths form bands and positions mix.",
        choices=("Breathing depth", "Slice position"),
    )
    x_axis: str = setting("1", "Across", "The dimension on the horizontal axis.", choices=_AXES)
    y_axis: str = setting("2", "Up", "The dimension on the vertical axis.", choices=_AXES)
    group: int | None = setting(
        None, "Group", "For the SGA methods: the first of the two positions to show.", limits=(0, 1e6)
    )


def _places(result: Reconstruction, embedding: Embedding, axes: Sequence[int]) -> np.ndarray:
    """(2, point). An embedding of one dimension is spread out by slice position."""
    if embedding.points.shape[1] == 1:
        return np.array([embedding.points[:, 0], result.scan.position_of[embedding.frames]])
    return embedding.points[:, axes].T


def draw_embedding(chart: Node, result: Reconstruction, settings: ChartSettings) -> None:
    if not result.embeddings:
        chart.SetTitle(f"{result.method} has no embedding")
        return
    count = len(result.embeddings)
    group = count // 2 if settings.group is None else min(settings.group, count - 1)
    embedding = result.embeddings[group]
    dimensions, frames = embedding.points.shape[1], embedding.frames
    axes = [min(int(axis), dimensions) - 1 for axis in (settings.x_axis, settings.y_axis)]
    positions, (x, y) = result.scan.position_of[frames], _places(result, embedding, axes)
    start_over(
        chart, f"Dimension {axes[0] + 1}", f"Dimension {axes[1] + 1}" if dimensions > 1 else "Slice position"
    )
    chart.SetTitle(f"Embedding of positions {positions.min()} to {positions.max()}")
    chart.SetAttribute(_SHOWN, f"{group} {axes[0]} {axes[1]}")
    by_depth = settings.colour_by == "Breathing depth"
    shares = result.signal[frames] if by_depth else (positions - positions.min()) / (np.ptp(positions) or 1)
    bins = (shares * _COLOURS).astype(int).clip(0, _COLOURS - 1)
    for number in np.unique(bins):
        own = bins == number
        low, high = positions[own].min(), positions[own].max()
        depth = {0: "Exhale", _COLOURS - 1: "Inhale"}.get(
            number, f"{100 * (number + 0.5) / _COLOURS:.0f}% inhaled"
        )
        name = depth if by_depth else f"Position {low}" + f" to {high}" * int(high > low)
        add_series(chart, name, x[own], y[own], ramp(number / (_COLOURS - 1)), frames=frames[own])
    add_cursor(chart)


def draw_signal(chart: Node, result: Reconstruction) -> None:
    times, frames = result.scan.timing.slice_times, np.arange(len(result))
    clock = frames if times is None else times
    start_over(chart, "Frame" if times is None else "Time (s)", "Exhale 0, inhale 1")
    depth = add_series(chart, "Breathing depth", clock, result.signal, BLUE, frames=frames, line=True)
    if len(low := frames[~result.trusted]):
        add_series(chart, "Low confidence", clock[low], result.signal[low], ORANGE, frames=low, size=10)
    add_cursor(chart, on=depth)
    chart.SetLegendVisibility(bool(len(low)))


def point_at(charts: Sequence[Node | None], result: Reconstruction, frame: int) -> None:
    embedded, signal = charts
    follow_frame(signal, frame)
    if shown := embedded and embedded.GetAttribute(_SHOWN):
        group, *axes = map(int, shown.split())
        embedding = result.embeddings[group]
        if frame not in embedding.frames:
            # A group lacks the other positions' slices, so the one that stands for this frame is marked.
            position = result.scan.position_of[embedding.frames[0]]
            frame = result.scan.positions[position].frames[result.chosen[frame, position]]
        move_cursor(embedded, *_places(result, embedding, axes)[:, (embedding.frames == frame).argmax()])
