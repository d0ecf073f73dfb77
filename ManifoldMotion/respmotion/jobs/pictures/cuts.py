import numpy as np
from matplotlib.axes import Axes

from respmotion.values import Volume


def show_cut(
    axes: Axes, volume: Volume, axis: int, index: int, window: np.ndarray, title: str, colours: str = "gray"
) -> None:
    """One plane of the volume, to scale, and turned as a radiologist expects it."""
    image, steps = volume.voxels.take(index, axis), np.delete(volume.grid.steps, axis, 0)
    leading = abs(steps).argmax(1)
    if leading[0] < leading[1]:
        image, steps, leading = image.T, steps[::-1], leading[::-1]
    flips = [a for a in (0, 1) if (steps[a, leading[a]] < 0) != (leading[a] == 2)]
    aspect = float(np.linalg.norm(steps[0]) / np.linalg.norm(steps[1]))
    axes.imshow(
        np.flip(image, tuple(flips)),
        cmap=colours,
        vmin=window[0],
        vmax=window[1],
        aspect=aspect,
        interpolation="nearest",
    )
    axes.set_title(title)
    axes.set_axis_off()
