"""Long work as a generator of progress, which a panel steps from a timer and a script waits for."""

import time
from collections.abc import Generator
from typing import NamedTuple

_TURN_S = 0.03


class Progress(NamedTuple):
    stage: str
    percent: int = 0
    idle: bool = False  # nothing to do here until a child process has got further


type Steps[Result] = Generator[Progress, None, Result]


class Task[Result]:
    result: Result

    def __init__(self, steps: Steps[Result]) -> None:
        self._steps, self.progress, self.done = steps, Progress("Starting"), False

    def advance(self) -> None:
        """Works for a moment. Raises what the work raises."""
        until = time.perf_counter() + _TURN_S
        try:
            while not self.done:
                self.progress = next(self._steps)
                if self.progress.idle or time.perf_counter() > until:
                    return
        except StopIteration as end:
            self.result, self.done = end.value, True

    def wait(self) -> Result:
        try:
            while not self.done:
                self.advance()
                time.sleep(_TURN_S * self.progress.idle)
        finally:
            self.cancel()
        return self.result

    def cancel(self) -> None:
        """Ends the child process and removes what was unfinished."""
        self._steps.close()
