"""Progress on the terminal, and ways to be stopped."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from respmotion.progress import listening


@contextmanager
def interruptible(flag: Path | None = None) -> Iterator[None]:
    """A request to terminate, or the removal of `flag`, cleans up as Ctrl-C does."""
    earlier, finished = signal.signal(signal.SIGTERM, signal.default_int_handler), threading.Event()

    def watch(file: Path) -> None:
        while not finished.wait(0.05):
            if not file.exists():
                _thread.interrupt_main(signal.SIGTERM)
                return

    if flag:
        threading.Thread(target=watch, args=(flag,), daemon=True).start()
    try:
        yield
    finally:
        finished.set()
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
