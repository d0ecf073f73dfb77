"""Iterative solvers say here whether they converged. In a job that is a check; elsewhere, a warning."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# For each solver that ran: what went wrong, or None.
type Outcomes = dict[str, str | None]

outcomes: ContextVar[Outcomes | None] = ContextVar("outcomes", default=None)


class ConvergenceWarning(UserWarning):
    """A solver stopped before it found its solution."""


@contextmanager
def watching() -> Iterator[Outcomes]:
    """Collects the outcomes of the work done inside."""
    collected: Outcomes = {}
    token = outcomes.set(collected)
    try:
        yield collected
    finally:
        outcomes.reset(token)


def note_convergence(solver: str, converged: bool, shortfall: str) -> None:
    collected, failure = outcomes.get(), f"{solver} did not converge: {shortfall}."
    if collected is None:
        if not converged:
            warnings.warn(failure, ConvergenceWarning, stacklevel=3)
    elif converged:
        collected.setdefault(solver, None)
    else:
        collected[solver] = failure
