"""MONAI's UNETR, small enough to train on a CPU. It sees the whole field of view at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from respmotion.errors import InputError
from respmotion.learning.from_monai import DiceCELoss, nets
from respmotion.learning.running import device, optimise, tensor, weights_of, with_weights
from respmotion.registration.warping import resampled
from respmotion.values import Grid, Volume, separable

_PATCH = 16
_SHIFT, _DISTORTION = 0.12, 0.07


def canonical(grid: Grid, shape: Sequence[int]) -> Grid:
    """The same field of view with that many voxels, on axes that run as an axial image's do."""
    order = np.argsort(-abs(grid.directions).argmax(1), kind="stable")
    counts = np.ones(3, int)
    counts[[n for n, axis in enumerate(order) if grid.shape[axis] > 1]] = shape
    spans = (grid.steps * np.array(grid.shape)[:, None])[order]
    spans *= np.sign(spans[np.arange(3), abs(spans).argmax(1)])[:, None]
    steps = spans / counts[:, None]
    return Grid(tuple(counts), grid.centre - (counts - 1) / 2 @ steps, steps)


def seen_at(volume: Volume, shape: Sequence[int]) -> np.ndarray:
    if len(volume.grid.axes) != len(shape):
        raise InputError(f"the network is for {len(shape)}D images, and these are {len(volume.grid.axes)}D")
    grid = canonical(volume.grid, shape)
    soft = separable.blurred(volume.voxels, volume.grid, 0.3 * grid.spacing[grid.axes].min())
    return resampled(Volume(soft, volume.grid), grid).voxels.reshape(shape)


def standardised(image: np.ndarray) -> np.ndarray:
    clipped = image.clip(*np.percentile(image, [0.5, 99.5]))
    return (clipped - clipped.mean()) / (clipped.std() or 1)


def _network(shape: Sequence[int]) -> nets.UNETR:
    return nets.UNETR(
        1, 2, tuple(shape), feature_size=8, hidden_size=96, mlp_dim=192, num_heads=4, spatial_dims=len(shape)
    )


@dataclass(frozen=True)
class Segmenter:
    network: Any
    shape: tuple[int, ...]

    def _input(self, volume: Volume) -> torch.Tensor:
        return tensor(standardised(seen_at(volume, self.shape)))[None, None]

    @torch.no_grad()
    def __call__(self, volume: Volume) -> Volume:
        grid, share = (
            canonical(volume.grid, self.shape),
            self.network(self._input(volume)).softmax(1)[0, 1].cpu().numpy(),
        )
        return Volume(
            (resampled(Volume(share.reshape(grid.shape), grid), volume.grid).voxels > 0.5).astype(np.uint8),
            volume.grid,
        )

    @torch.no_grad()
    def encoded(self, volume: Volume) -> np.ndarray:
        """The transformer's output: (channel, *patches)."""
        return self.network.proj_feat(self.network.vit(self._input(volume))[0])[0].cpu().numpy()

    def as_arrays(self) -> dict[str, Any]:
        return weights_of(self.network) | {"shape": self.shape}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Segmenter":
        shape = tuple(arrays["shape"].clip(_PATCH, 256).tolist())
        return cls(with_weights(_network(shape), arrays), shape)


def train_segmenter(pairs: Sequence[tuple[Volume, Volume]], steps: int, side: int) -> Segmenter:
    """From images and their masks. A volume is seen at `side` voxels a side, and a slice at twice that."""
    torch.manual_seed(0)
    rank, rng = len(pairs[0][0].grid.axes), np.random.default_rng(0)
    shape = (max(round(side / _PATCH), 2) * _PATCH * (4 - rank),) * rank

    def example(image: Volume, mask: Volume) -> np.ndarray:
        inside = resampled(Volume((mask.voxels != 0).astype(np.float32), mask.grid), image.grid, outside=0)
        return np.array([standardised(seen_at(image, shape)), seen_at(inside, shape)])

    examples, network = tensor(np.array([example(*pair) for pair in pairs])), _network(shape).to(device())
    criterion, functional = DiceCELoss(softmax=True), torch.nn.functional

    def loss() -> torch.Tensor:
        # Never one alone: torch then takes a path that is four times slower on a CPU.
        batch = examples[rng.integers(len(examples), size=2 if rank == 3 else 4)].cpu()
        affine = np.eye(rank, rank + 1) + rng.uniform(-1, 1, (len(batch), rank, rank + 1)) * (
            [_DISTORTION] * rank + [_SHIFT]
        )
        places = functional.affine_grid(
            torch.tensor(affine, dtype=torch.float32), list(batch.shape), align_corners=False
        )
        moved = functional.grid_sample(batch, places, padding_mode="border", align_corners=False).to(device())
        image, inside = moved[:, :1], moved[:, 1:]
        image = (
            image * rng.uniform(0.8, 1.25)
            + rng.normal(0, 0.15)
            + rng.uniform(0, 0.1) * torch.randn_like(image)
        )
        return criterion(network(image), torch.cat([1 - inside, inside], 1))

    optimise(network.parameters(), loss, steps, 5e-3, "Training")
    return Segmenter(network.eval(), shape)
