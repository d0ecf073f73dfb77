from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from respmotion.breathhold.method import BreathHold
from respmotion.breathhold.slices.method import SharpVolume
from respmotion.jobs.pictures.cuts import show_cut
from respmotion.values import Volume


def draw_breath_hold(held: BreathHold, file: Path) -> None:
    grid = held.volume.grid
    axis = grid.shape.index(1) if 1 in grid.shape else int(abs(grid.directions[:, 1]).argmax())
    organs = held.distance.grid.points()[held.distance.voxels <= max(held.distance.voxels.min(), 0)]
    index = round(float(grid.to_indices(organs.mean(0))[axis].clip(0, grid.shape[axis] - 1)))
    _draw(held.reference, "One frame", held, held.signal, held.weights == 0, (axis, index), file)


def draw_sharp_volume(
    stack: Volume, held: SharpVolume, signal: np.ndarray, trusted: np.ndarray, file: Path
) -> None:
    """Across the slices, where the two differ: coronal, or sagittal if the slices are coronal."""
    grid = held.volume.grid
    coronal, sagittal = (int(abs(grid.directions[:, patient_axis]).argmax()) for patient_axis in (1, 0))
    # A third of the way across lies the dome of a diaphragm, and half way the mediastinum.
    cut = (coronal, grid.shape[coronal] // 2) if coronal else (sagittal, grid.shape[sagittal] // 3)
    _draw(stack, "Interpolated slices", held, signal, ~trusted, cut, file)


def _draw(
    before: Volume,
    name: str,
    held: BreathHold | SharpVolume,
    signal: np.ndarray,
    left_out: np.ndarray,
    cut: tuple[int, int],
    file: Path,
) -> None:
    figure, (axis, index) = Figure(figsize=(12, 7)), cut
    layout = figure.add_gridspec(
        2, 3, height_ratios=(2.4, 1), left=0.06, right=0.94, top=0.94, bottom=0.08, wspace=0.04, hspace=0.25
    )
    window = np.percentile(held.volume.voxels.take(index, axis), [0.5, 99.5])
    largest = float(np.percentile(held.uncertainty.voxels.take(index, axis), 99.8))
    panels = [
        (before, window, name, "gray"),
        (held.volume, window, "Virtual breath-hold", "gray"),
        (held.uncertainty, np.array([0, largest]), f"Uncertainty, 0 to {largest:.3g} grey values", "magma"),
    ]
    for column, (volume, limits, title, colours) in enumerate(panels):
        show_cut(figure.add_subplot(layout[0, column]), volume, axis, index, limits, title, colours)
    axes, frames = figure.add_subplot(layout[1, :]), np.arange(len(held.weights))
    if isinstance(held, BreathHold):
        axes.bar(frames, held.weights, color="lightsteelblue")
    else:  # thousands of bars would take seconds
        axes.fill_between(frames, held.weights, step="mid", color="lightsteelblue", linewidth=0)
    axes.set(xlabel="Frame", ylabel="Weight (bars)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    depth = axes.twinx()
    few = isinstance(held, BreathHold)
    depth.plot(frames, signal, ".-" if few else "-", color="black", linewidth=0.8 if few else 0.4)
    depth.plot(frames[left_out], signal[left_out], "x", color="red", markersize=10 if few else 3)
    axes.set_title("Breathing (line)" + "; red: left out" * bool(left_out.any()), fontsize="medium")
    depth.set(yticks=(0, 1), yticklabels=("Exhale", "Inhale"))
    figure.savefig(file, dpi=90)
