import numpy as np

_LEVELS = 16


def mutual_information(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In nats, between every row of `a` (n, D) and every row of `b` (m, D)."""
    first, second = _levels(a), _levels(b)
    offsets = np.arange(len(b))[:, None] * _LEVELS**2 + second
    information = np.empty((len(a), len(b)))
    for row, levels in zip(information, first):
        counts = np.bincount((offsets + levels * _LEVELS).ravel(), minlength=len(b) * _LEVELS**2)
        joint = counts.reshape(len(b), _LEVELS, _LEVELS) / a.shape[1]
        row[:] = _entropy(joint.sum(1)) + _entropy(joint.sum(2)) - _entropy(joint.reshape(len(b), -1))
    return information


def _levels(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values, [0, 99.5])
    return ((values - low) * (_LEVELS / (high - low or 1))).clip(0, _LEVELS - 1).astype(np.intp)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(1)
