import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from respmotion.errors import InputError


def frozen(values: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """A read-only view; the caller's own array stays writable."""
    view = np.asarray(values, dtype).view()
    view.flags.writeable = False
    return view


def require_finite(values: np.ndarray, what: object) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{what} holds NaN or infinite values")


def as_type(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Rounds and clips where a plain cast would truncate or wrap."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(dtype.str)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(dtype, copy=False)
