"""Threads, since numpy, scipy and SimpleITK release the interpreter while they work."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from respmotion.convergence import outcomes
from respmotion.progress import track

# Each worker holds a job's worth of arrays, so more cores must not mean unbounded memory.
WORKERS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)

# glibc's allocator keeps freed blocks up to the largest that it has seen. That halves our page faults.
bytes(31 * 2**20)

_worker = threading.local()


def stream[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], stage: str = ""
) -> Iterator[Result]:
    """Results in order, computed only a little ahead of the reader. Inside a worker it is a plain loop."""
    items = list(items)
    alone = len(items) < 2 or hasattr(_worker, "abandoned")
    return track(map(work, items) if alone else _pooled(work, items), stage, len(items))


def each[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], stage: str = ""
) -> list[Result]:
    return list(stream(work, items, stage))


def stop_if_abandoned() -> None:
    """For long loops that may run in a worker: only the main thread hears Ctrl-C."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise KeyboardInterrupt


def _pooled[Item, Result](work: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    abandoned, collected = threading.Event(), outcomes.get()

    def begin() -> None:
        _worker.abandoned = abandoned
        outcomes.set(collected)

    pool = ThreadPoolExecutor(WORKERS, initializer=begin)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > WORKERS:
                yield _awaited(pending.popleft())
        while pending:
            yield _awaited(pending.popleft())
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _awaited[Result](future: Future[Result]) -> Result:
    # An endless wait would not hear a request to stop on Windows, nor one from another thread.
    while not future.done():
        wait([future], 0.05)
    return future.result()
