from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from respmotion.compounding.method import Compounded
from respmotion.jobs.pictures.cuts import show_cut
from respmotion.pet.lesion import AXES, OFFSETS_MM
from respmotion.pet.method import Corrected


def draw_compounded(done: Compounded, file: Path) -> None:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    axes, grid = figure.subplot_mosaic("ABC;DDD", height_ratios=(2, 1)), done.ungated.grid
    deepest = int(done.bin_of[0][np.where(done.bin_of[0] < 0, -np.inf, done.depths[0]).argmax()])
    shown = {
        "Without gating": done.ungated,
        "Exhale, bin 0": done.bins[0],
        f"Inhale, bin {deepest}": done.bins[deepest],
    }
    axis = grid.shape.index(1) if 1 in grid.shape else int(abs(grid.directions[:, 0]).argmax())
    window = np.percentile(shown["Exhale, bin 0"].voxels, [0, 99.7])
    for place, (title, volume) in zip("ABC", shown.items()):
        show_cut(axes[place], volume, axis, grid.shape[axis] // 2, window, title)
    for number, (depths, bins) in enumerate(zip(done.depths, done.bin_of)):
        axes["D"].plot(depths, label=f"View {number}")
        axes["D"].plot(np.flatnonzero(bins < 0), depths[bins < 0], "kx", markersize=4)
    axes["D"].set(xlabel="Frame (crosses: unused)", ylabel="Breathing depth (mm)")
    axes["D"].legend()
    figure.savefig(file, dpi=90)


def draw_pet(done: Corrected, through: np.ndarray, lines: dict[str, np.ndarray], file: Path) -> None:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    axes, grid = figure.subplot_mosaic("AAABBB;CCDDEE", height_ratios=(2, 1)), done.corrected.grid
    axis, window = int(abs(grid.directions[:, 1]).argmax()), np.array([0, lines["corrected"].max()])
    for place, name in zip("AB", lines):
        show_cut(
            axes[place],
            getattr(done, name),
            axis,
            round(grid.to_indices(through)[axis]),
            window,
            name.capitalize(),
            "gray_r",
        )
    for number, place in enumerate("CDE"):
        for name, line in lines.items():
            axes[place].plot(OFFSETS_MM, line[number], label=name.capitalize())
        axes[place].set_xlabel(f"{AXES[number].capitalize()} (mm)")
    axes["C"].legend()
    figure.savefig(file, dpi=90)
