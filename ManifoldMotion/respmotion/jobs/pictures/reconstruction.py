from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from respmotion.jobs.pictures.cuts import show_cut
from respmotion.reconstruction.quality import liveliest_voxel
from respmotion.reconstruction.result import Reconstruction
from respmotion.values import Grid

_SHOWN_FRAMES = 300


def draw_reconstruction(result: Reconstruction, file: Path) -> None:
    figure = Figure(figsize=(12, 7.5))
    layout = figure.add_gridspec(
        2, 3, height_ratios=(2.2, 1), left=0.08, right=0.98, top=0.94, bottom=0.08, wspace=0.12, hspace=0.28
    )
    scan = result.scan
    frame = int(abs(result.signal - 0.8).argmin())
    before, after = scan.unsorted(frame), result.frame(frame)
    axis = _across_the_slices(after.grid)
    index = liveliest_voxel(result)[axis]
    window = np.percentile(after.voxels, [0.5, 99.5])
    for column, (title, volume) in enumerate(
        {"Before sorting": before, f"After sorting, frame {frame}": after}.items(), 1
    ):
        show_cut(figure.add_subplot(layout[0, column]), volume, axis, index, window, title)
    _draw_embedding(figure.add_subplot(layout[0, 0]), result)
    axes, times = figure.add_subplot(layout[1, :]), scan.timing.slice_times
    along = np.arange(len(result)) if times is None else times
    axes.plot(along[:_SHOWN_FRAMES], result.signal[:_SHOWN_FRAMES], ".-", linewidth=0.8, markersize=3)
    low = np.flatnonzero(~result.trusted[:_SHOWN_FRAMES])
    axes.plot(along[low], result.signal[low], "rx")
    shown = (
        f"Breathing signal, first {min(_SHOWN_FRAMES, len(result))} of {len(result)} frames"
        + " (red: low confidence)" * bool(len(low))
    )
    axes.set(
        title=shown,
        xlabel="Frame" if times is None else "Time (s)",
        yticks=(0, 1),
        yticklabels=("Exhale", "Inhale"),
    )
    figure.savefig(file, dpi=90)


def _draw_embedding(axes: Axes, result: Reconstruction) -> None:
    if not result.embeddings:
        axes.set(title=f"{result.method} has no embedding", xticks=(), yticks=())
        return
    embedding = result.embeddings[len(result.embeddings) // 2]
    points, positions = embedding.points, result.scan.position_of[embedding.frames]
    flat = points.shape[1] == 1
    axes.scatter(points[:, 0], positions if flat else points[:, 1], c=result.signal[embedding.frames], s=6)
    group = f"positions {positions.min()} to {positions.max()}"
    axes.set(title=f"Embedding of {group}", xlabel="Dimension 1 (colour: breathing depth)")
    axes.set(ylabel="Slice position" if flat else "Dimension 2")


def _across_the_slices(grid: Grid) -> int:
    """The axis whose planes stand upright and cut through the stack."""
    if grid.shape[0] == 1:
        return 0
    if abs(grid.normal[2]) > 0.7:
        return 1 + int(abs(grid.directions[1:, 1]).argmax())
    return 1 + int(abs(grid.directions[1:, 2]).argmin())
