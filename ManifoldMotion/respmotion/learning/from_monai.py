"""All that we use of MONAI, which must be imported through here.

MONAI 1.6 decorates two classes with `torch.jit.interface` as it loads, and torch 2.16 has no such function.
The decorator matters to TorchScript alone, so one that does nothing stands in while MONAI loads.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def _with_jit_interface() -> Iterator[None]:
    if hasattr(torch.jit, "interface"):
        yield
        return
    torch.jit.interface = lambda decorated: decorated
    try:
        yield
    finally:
        del torch.jit.interface


with _with_jit_interface():
    from monai import transforms
    from monai.data import MetaTensor
    from monai.inferers import sliding_window_inference
    from monai.losses import DiceCELoss
    from monai.networks import nets

__all__ = ["DiceCELoss", "MetaTensor", "nets", "sliding_window_inference", "transforms"]
