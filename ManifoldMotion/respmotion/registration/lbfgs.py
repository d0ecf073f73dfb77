"""Limited-memory BFGS for a batch of separate problems, in single precision.

scipy's solver takes one problem in double precision, and holds the interpreter for longer than our costs take.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from respmotion.parallel import stop_if_abandoned

type Cost = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
_MEMORY = 6


def minimise(
    cost: Cost,
    start: np.ndarray,
    evaluations: int,
    longest_step: float,
    precondition: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The second axis of `start` counts the problems. No entry moves by more than `longest_step` at once."""
    each = (1, -1) + (1,) * (start.ndim - 2)

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.reshape(*a.shape[:2], 1, -1) @ b.reshape(*b.shape[:2], -1, 1)).sum(0).reshape(each)

    def ratio(a: np.ndarray | float, b: np.ndarray) -> np.ndarray:
        return np.where(b > 1e-20, a / b.clip(1e-20), 0).astype(np.float32)

    def longest(step: np.ndarray) -> np.ndarray:
        return abs(step).reshape(*step.shape[:2], -1).max((0, 2)).reshape(each)

    point, (value, gradient) = start, cost(start)
    smoothed = precondition(gradient)
    scale, trust = (
        ratio(0.3 * longest_step, longest(smoothed)),
        np.ones((1, len(value), *each[2:]), np.float32),
    )
    history: deque[tuple[np.ndarray, ...]] = deque(maxlen=_MEMORY)
    for _ in range(evaluations - 1):
        stop_if_abandoned()
        direction, shares = -gradient, []
        for step, change, inverse in reversed(history):
            shares.append(inverse * dot(step, direction))
            direction -= shares[-1] * change
        direction = scale * precondition(direction)
        for (step, change, inverse), share in zip(history, reversed(shares)):
            direction += (share - inverse * dot(change, direction)) * step
        step = direction * (trust * np.minimum(1, ratio(longest_step, longest(direction))))
        new_value, new_gradient = cost(point + step)
        # A step that goes uphill is not taken, but still tells of the curvature.
        change, better = new_gradient - gradient, (new_value < value).reshape(each)
        curvature = dot(step, change)
        history.append((step, change, ratio(1, curvature)))
        scale = np.where(curvature > 1e-20, ratio(curvature, dot(change, precondition(change))), scale)
        trust = np.where(better, np.minimum(2 * trust, 1), trust / 2)
        if better.all():
            point, gradient = point + step, new_gradient
        else:
            point, gradient = point + step * better, np.where(better, new_gradient, gradient)
        value = np.minimum(value, new_value)
    return point
