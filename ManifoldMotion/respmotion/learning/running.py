"""What all the networks share."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch

from respmotion.progress import track


def device() -> torch.device:
    return torch.device(
        "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    )


def tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(values, np.float32), device=device())


def optimise(
    parameters: Iterable[torch.Tensor], loss: Callable[[], torch.Tensor], steps: int, rate: float, stage: str
) -> None:
    parameters = list(parameters)
    optimiser = torch.optim.AdamW(parameters, rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.15)
    for _ in track(range(steps), stage):
        optimiser.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        schedule.step()


def weights_of(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {f"weights.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}


def with_weights(network: torch.nn.Module, arrays: Mapping[str, np.ndarray]) -> torch.nn.Module:
    network.load_state_dict({name: torch.tensor(arrays[f"weights.{name}"]) for name in network.state_dict()})
    return network.to(device()).eval()
