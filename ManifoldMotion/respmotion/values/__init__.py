"""Immutable values, valid once built. Millimetres, seconds and LPS; axes in array order (k, j, i)."""

from respmotion.values.field import DisplacementField
from respmotion.values.grid import Grid
from respmotion.values.scan import SlicePosition, SliceScan, Timing
from respmotion.values.trace import Trace
from respmotion.values.volume import Volume, VolumeSeries

__all__ = [
    "DisplacementField",
    "Grid",
    "SlicePosition",
    "SliceScan",
    "Timing",
    "Trace",
    "Volume",
    "VolumeSeries",
]
