"""Figures of several subjects, as tables with their statistics."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import stats

type Figure = tuple[str, str, str, Any]  # table, row, column, value or None
type Tables = dict[str, dict[str, dict[str, list[float]]]]


def gathered(figures: Iterable[Figure]) -> Tables:
    tables: Tables = {}
    for table, row, column, value in figures:
        tables.setdefault(table, {}).setdefault(row, {}).setdefault(column, []).append(
            np.nan if value is None else value
        )
    return tables


def statistics(values: list[float], first: list[float]) -> dict[str, float]:
    """The mean with its 95% bootstrap interval; against the first row, two-sided Wilcoxon and Cliff's delta."""
    found = dict.fromkeys(("mean", "low", "high", "wilcoxon_p", "cliffs_delta"), np.nan) | {
        "mean": float(np.mean(values))
    }
    if len(values) > 1 and np.isfinite(values).all():
        interval = stats.bootstrap(
            (values,), np.mean, n_resamples=2000, method="percentile", random_state=0
        ).confidence_interval
        found |= {"low": interval.low, "high": interval.high}
        if np.isfinite(first).all() and values != first:
            wins = stats.mannwhitneyu(values, first).statistic
            found |= {
                "wilcoxon_p": stats.wilcoxon(values, first).pvalue,
                "cliffs_delta": 2 * wins / len(values) / len(first) - 1,
            }
    return found


def is_curve(rows: dict[str, dict[str, list[float]]]) -> bool:
    return all(column[-1].isdigit() and column[0] in "-0123456789" for row in rows.values() for column in row)


def as_markdown(tables: Tables) -> str:
    lines = []
    for title, rows in tables.items():
        if len(columns := list(next(iter(rows.values())))) > 12:
            continue
        lines += [f"## {title}", "", f"| | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        for name, row in rows.items():
            cells = [
                "not measured" if np.isnan(mean := np.mean(row[column])) else f"{mean:.3g}"
                for column in columns
            ]
            lines.append(f"| {name} | {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)
