"""The order in which slices were acquired, from what their headers say and never from their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.tables import across_midnight
from respmotion.values import Timing


@dataclass(frozen=True, slots=True)
class Stamps:
    """What a header says about order, under the name of each tag, the most trusted first."""

    clocks: Mapping[str, float] = field(default_factory=dict)  # seconds past midnight
    elapsed: Mapping[str, float] = field(default_factory=dict)  # seconds
    counters: Mapping[str, float] = field(default_factory=dict)
    phases: Mapping[str, float] = field(default_factory=dict)  # per cent of a breath


def shared_tags(tagged: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    """The tags that every slice has."""
    names = [name for name in tagged[0] if all(name in tags for tags in tagged)]
    return {name: np.array([tags[name] for tags in tagged]) for name in names}


def order_slices(stamps: Sequence[Stamps], position_of: np.ndarray, where: Path) -> tuple[np.ndarray, Timing]:
    """Indices of the slices in time order."""
    clocks = {name: across_midnight(t) for name, t in shared_tags([s.clocks for s in stamps]).items()}
    times = clocks | shared_tags([s.elapsed for s in stamps])
    counters = shared_tags([s.counters for s in stamps])
    for name, phase in shared_tags([s.phases for s in stamps]).items():
        if np.ptp(phase) > 0 and _distinct(position_of, phase):
            return np.lexsort((position_of, phase)), Timing("none", name)
    for name, seconds in times.items():
        if _distinct(position_of, seconds) and (np.ptp(seconds) > 0 or not counters):
            order = np.lexsort((position_of, seconds))
            start = float(seconds.min() % 86400) if name in clocks else None
            return order, Timing(_kind(seconds, position_of), name, seconds[order] - seconds.min(), start)
    # Stamps too coarse to order a position's slices still say which part of the scan came first.
    coarse = next(iter(clocks.values()), np.zeros(len(stamps)))
    for name, counter in counters.items():
        if _distinct(position_of, coarse, counter):
            sweep = _rank_within(position_of, coarse, counter) if name == "InstanceNumber" else counter
            return np.lexsort((position_of, sweep, coarse)), Timing("none", name)
    raise InputError(
        f"{where}: images at one position share their time, temporal index and instance number, "
        "so their order is unknown"
    )


def _distinct(*keys: np.ndarray) -> bool:
    return len(np.unique(np.column_stack(keys), axis=0)) == len(keys[0])


def _rank_within(position_of: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    order = np.lexsort((*keys[::-1], position_of))
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.searchsorted(position_of[order], position_of[order])
    return rank


def _kind(seconds: np.ndarray, position_of: np.ndarray) -> str:
    """Slices excited together share a true time; a whole sweep, or a rounded second, shares a stamp."""
    _, sharing = np.unique(seconds, return_counts=True)
    together, positions = np.median(sharing), position_of.max() + 1
    rounded = sharing.max() > 1 and not (seconds % 1).any()
    return "per-sweep" if rounded or (together > 1 and together * 2 >= positions) else "per-slice"
