"""Draws the icons."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

ROOT = Path(__file__).parents[1]


def tile(colour: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(1, 1))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, 1), ylim=(-1, 1))
    axes.set_axis_off()
    axes.add_patch(FancyBboxPatch((-0.7, -0.7), 1.4, 1.4, boxstyle="round,pad=0.28", color=colour, zorder=0))
    return figure, axes


x, turn = np.linspace(-0.72, 0.72, 200), np.linspace(0, 2 * np.pi, 13)[:-1]
icons = {
    name: tile(colour) for name, colour in (("loop", "#1F4E79"), ("hold", "#17695F"), ("wave", "#1F4E79"))
}
icons["loop"][1].scatter(
    0.6 * np.cos(turn), 0.3 * np.sin(turn) + 0.45 * np.cos(turn), s=45, c=np.cos(turn), cmap="summer"
)
icons["hold"][1].plot(
    x, np.where(x < 0.18, 0.42 * np.cos((x - 0.18) * 10.5), 0.42), color="white", linewidth=4
)
icons["wave"][1].plot(x, 0.9 * np.sin((x + 0.72) * 4.36) ** 4 - 0.45, color="white", linewidth=4)
files = {
    "loop": "ManifoldMotion/Resources/Icons/ManifoldMotion.png",
    "hold": "VirtualBreathHold/Resources/Icons/VirtualBreathHold.png",
    "wave": "Resources/RespiratoryMotion.png",
}
for name, file in files.items():
    icons[name][0].savefig(ROOT / file, dpi=128, transparent=True, metadata={"Software": None})
