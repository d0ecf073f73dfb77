from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from respmotion.breathhold.method import BreathHold
from respmotion.jobs.pictures.cuts import show_cut


def draw_breath_hold(held: BreathHold, file: Path) -> None:
    figure, grid = Figure(figsize=(12, 7)), held.volume.grid
    layout = figure.add_gridspec(
        2, 3, height_ratios=(2.4, 1), left=0.06, right=0.94, top=0.94, bottom=0.08, wspace=0.04
    )
    axis = grid.shape.index(1) if 1 in grid.shape else int(abs(grid.directions[:, 1]).argmax())
    organs = held.distance.grid.points()[held.distance.voxels <= max(held.distance.voxels.min(), 0)]
    index = round(float(grid.to_indices(organs.mean(0))[axis].clip(0, grid.shape[axis] - 1)))
    window = np.percentile(held.volume.voxels.take(index, axis), [0.5, 99.5])
    largest = float(np.percentile(held.uncertainty.voxels.take(index, axis), 99.8))
    panels = [
        (held.reference, window, "One frame", "gray"),
        (held.volume, window, "Virtual breath-hold", "gray"),
        (held.uncertainty, np.array([0, largest]), f"Uncertainty, 0 to {largest:.3g}", "magma"),
    ]
    for column, (volume, limits, title, colours) in enumerate(panels):
        show_cut(figure.add_subplot(layout[0, column]), volume, axis, index, limits, title, colours)
    axes, frames = figure.add_subplot(layout[1, :]), np.arange(len(held.weights))
    axes.bar(frames, held.weights, color="lightsteelblue")
    axes.set(xlabel="Frame", ylabel="Weight (bars)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    signal, out = axes.twinx(), held.weights == 0
    signal.plot(frames, held.signal, ".-", color="black", linewidth=0.8)
    signal.plot(frames[out], held.signal[out], "x", color="red", markersize=10)
    signal.set(yticks=(0, 1), yticklabels=("Exhale", "Inhale"))
    figure.savefig(file, dpi=90)
