"""Long loops report here; whoever runs the work decides what is shown."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

type Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Calls `listener(stage, done, total)` for the work done inside, in this thread."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track[Item](items: Iterable[Item], stage: str, total: int = 0) -> Iterator[Item]:
    listener = _listener.get()
    if listener is None or not stage:
        yield from items
        return
    total = len(items) if isinstance(items, Sized) else total
    listener(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        listener(stage, done, total)
