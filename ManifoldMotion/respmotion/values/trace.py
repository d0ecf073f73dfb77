from dataclasses import dataclass

import numpy as np

from respmotion.errors import InputError
from respmotion.values.arrays import frozen, require_finite


@dataclass(frozen=True, eq=False)
class Trace:
    """A breathing recording. Without times it has one value a frame."""

    values: np.ndarray
    times: np.ndarray | None = None
    on_clock: bool = False  # times count from midnight, not from the start of the scan

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values, float))
        require_finite(self.values, "the trace")
        if len(self.values) < 2 or np.ptp(self.values) == 0:
            raise InputError("the trace is flat or has fewer than two values")
        if self.times is not None:
            object.__setattr__(self, "times", frozen(self.times, float))
            if self.times.shape != self.values.shape or not (np.diff(self.times) > 0).all():
                raise InputError("the trace needs one time a value, in rising order")

    def clock_from(self, start: float | None) -> np.ndarray:
        """The trace's times in seconds after a scan's first image, taken at `start` seconds past midnight."""
        assert self.times is not None
        if not self.on_clock:
            return self.times
        lead = 0.0 if start is None else (start - self.times[0] + 43200) % 86400 - 43200
        return self.times - self.times[0] - lead

    def at(self, count: int, times: np.ndarray | None, start: float | None = None) -> np.ndarray:
        """One value for each of `count` frames."""
        if self.times is None or times is None:
            if len(self.values) != count:
                lacking = "trace" if self.times is None else "scan"
                raise InputError(
                    f"the trace has {len(self.values)} values for {count} frames, "
                    f"and the {lacking} has no times to match them by"
                )
            return self.values
        clock = self.clock_from(start)
        slack = float(np.median(np.diff(clock)))
        if times[0] < clock[0] - slack or times[-1] > clock[-1] + slack:
            raise InputError(
                f"the trace ({clock[0]:.1f} to {clock[-1]:.1f} s) does not cover "
                f"the scan ({times[0]:.1f} to {times[-1]:.1f} s)"
            )
        return np.interp(times, clock, self.values)
