"""Only a clock can mend a sweep that keeps step with breathing. Without slice times, their order serves as one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from respmotion.states.alignment import Alignment
from respmotion.states.chronology import chronology_of
from respmotion.states.pace import looks_in_step, sweep_period
from respmotion.values import SliceScan


def aligned_on_a_clock(
    scan: SliceScan, zigzags: bool, align: Callable[[SliceScan, np.ndarray], Alignment]
) -> Alignment:
    """`align` takes the scan, perhaps with its frames in another order, and that order.

    zigzags: whether the anatomy says that the sweep keeps step
    """
    found = align(scan, np.arange(len(scan)))
    if scan.timing.slice_times is not None:
        return found
    chronology = chronology_of(scan, found.states[:, 0], lenient=True)
    if chronology is None:
        return found
    timed, order = chronology.timed(scan), chronology.order
    if not (found.pace.in_step or looks_in_step(timed, found.signal[order], zigzags)):
        return found
    again = align(timed, order)
    states, variance, signal = map(chronology.by_frame, (again.states, again.variance, again.signal))
    exhale, inhale = order[[again.polarity.exhale_frame, again.polarity.inhale_frame]].tolist()
    polarity = replace(again.polarity, exhale_frame=exhale, inhale_frame=inhale)
    # That clock's seconds are made up, unless each sweep has a time to scale them by.
    pace, sweep_s = again.pace, sweep_period(scan)
    breath_s = sweep_s and pace.sweep_s and pace.breath_s and pace.breath_s * sweep_s / pace.sweep_s
    pace = replace(pace, sweep_s=sweep_s, breath_s=breath_s)
    return Alignment(states, variance, None, again.mm, signal, polarity, pace)
