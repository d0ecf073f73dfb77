"""Progress on the terminal, and ways to be stopped."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from respmotion.progress import listening


@contextmanager
def interruptible() -> Iterator[None]:
    """A request to terminate cleans up as Ctrl-C does."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


@contextmanager
def shown_progress(style: str) -> Iterator[None]:
    bars: list[Any] = []

    def as_bar(stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if done == 0:
            close()
            bars.append(tqdm(desc=stage, total=total, leave=False, bar_format="{l_bar}{bar}| {remaining}"))
        if bars and bars[0].desc == stage:
            bars[0].update(done - bars[0].n)

    def close() -> None:
        while bars:
            bars.pop().close()

    def as_line(stage: str, done: int, total: int) -> None:
        if done == 0 or 100 * done // total > 100 * (done - 1) // total:
            print(f"progress {100 * done // max(total, 1)} {stage}", flush=True)

    if style == "none" or (style == "bar" and not sys.stderr.isatty()):
        yield
        return
    try:
        with listening(as_line if style == "lines" else as_bar):
            yield
    finally:
        close()
