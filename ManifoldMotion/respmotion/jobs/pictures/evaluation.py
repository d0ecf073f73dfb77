from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from respmotion.evaluation.tables import is_curve


def draw_table(title: str, rows: dict[str, dict[str, list[float]]], file: Path) -> None:
    columns, figure = list(next(iter(rows.values()))), Figure(figsize=(11, 5), layout="constrained")
    figure.suptitle(title)
    if is_curve(rows):
        axes, along = figure.subplots(), np.array(columns, float)
        for name, row in rows.items():
            axes.plot(along, [np.mean(values) for values in row.values()], ".-", label=name)
        sweep = along.min() > 0
        axes.set(xscale="log" if sweep else "linear", xlabel="mu" if sweep else "Foot to head (mm)")
        axes.set_ylabel("Error over the best stack's" if sweep else "SUV")
        axes.legend()
    else:
        for axes, column in zip(figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], columns):
            for name, row in reversed(rows.items()):
                axes.plot(row[column], [name] * len(row[column]), "o")
            axes.set_xlabel(column)
    figure.savefig(file, dpi=90)
