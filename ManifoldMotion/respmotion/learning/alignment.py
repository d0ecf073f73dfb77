"""Images and signals in one space, and a signal from images alone (the paper's section 3.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from respmotion.learning.running import device, optimise, tensor, weights_of, with_weights

HORIZON = 4
_TEMPERATURE = 0.07
_WIDTH = 32
_PREDICTION, _SURROGATE = 0.25, 10.0
_STEPS, _BATCH = 300, 24


class _Networks(nn.Module):
    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        convolution, pool = (
            (nn.Conv3d, nn.AdaptiveAvgPool3d) if rank == 3 else (nn.Conv2d, nn.AdaptiveAvgPool2d)
        )
        self.head = nn.Sequential(
            *(convolution(channels, 8, 3, 2, 1), nn.GELU(), convolution(8, 16, 3, 2, 1), nn.GELU()),
            *(pool(3), nn.Flatten(), nn.Linear(16 * 3**rank, _WIDTH)),
        )
        self.listener = nn.GRU(2, _WIDTH, batch_first=True)
        self.predictor = nn.Linear(_WIDTH, HORIZON)
        self.surrogate = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 1))


@dataclass(frozen=True)
class SignalReader:
    networks: Any
    mean: np.ndarray  # of the inputs it learned from: (channel, ...)
    scale: float

    @torch.no_grad()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        embedded = self.networks.head(tensor((inputs - self.mean) / self.scale))
        return self.networks.surrogate(embedded)[:, 0].cpu().numpy().astype(float)

    def as_arrays(self) -> dict[str, Any]:
        return weights_of(self.networks) | {"mean": self.mean, "scale": self.scale}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "SignalReader":
        mean = arrays["mean"]
        return cls(with_weights(_Networks(len(mean), mean.ndim - 1), arrays), mean, float(arrays["scale"]))


def train_reader(inputs: np.ndarray, windows: np.ndarray, from_images: np.ndarray) -> SignalReader:
    """`windows` (frame, 1 + HORIZON) is the signal from each frame on, NaN where it dropped out.

    The surrogate follows both that and `from_images`, since a few frames cannot outvote a trace's errors alone.
    """
    torch.manual_seed(0)
    rng, mean = np.random.default_rng(0), inputs.mean(0)
    scale, networks = (
        float((inputs - mean).std() or 1),
        _Networks(inputs.shape[1], inputs.ndim - 2).to(device()),
    )
    images, signals, known, own = map(
        tensor, ((inputs - mean) / scale, np.nan_to_num(windows), np.isfinite(windows), from_images)
    )
    targets, unit = (own + known[:, 0] * signals[:, 0]) / (1 + known[:, 0]), nn.functional.normalize

    def loss() -> torch.Tensor:
        batch = rng.permutation(len(images))[:_BATCH]
        # Noise and blends of two frames keep it from telling frames apart by their own noise.
        other, share = rng.permutation(batch), tensor(rng.uniform(size=len(batch)))
        blends = torch.lerp(images[batch], images[other], share.reshape(-1, *[1] * (images.ndim - 1)))
        both = torch.cat([images[batch], blends])
        embedded = networks.head(both + 0.3 * torch.randn_like(both))
        wanted = torch.cat([targets[batch], torch.lerp(targets[batch], targets[other], share)])
        total = _SURROGATE * ((networks.surrogate(embedded)[:, 0] - wanted) ** 2).mean()
        heard = known[batch, 0] > 0
        if heard.sum() > 1:
            z, window, valid = embedded[: len(batch)][heard], signals[batch][heard], known[batch][heard]
            u = networks.listener(torch.stack([window, valid], 2))[1][0]
            total = total + 0.1 * nn.functional.cross_entropy(
                unit(z) @ unit(u).T / _TEMPERATURE, torch.arange(len(z), device=z.device)
            )
            misses = (networks.predictor(z) - (window[:, 1:] - window[:, :1])).abs()
            total = total + _PREDICTION * (misses * valid[:, 1:]).sum(1).mean()
        return total

    optimise(networks.parameters(), loss, _STEPS, 3e-3, "Learning the signal")
    return SignalReader(networks.eval(), mean, scale)
