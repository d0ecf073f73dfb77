"""The Double DQN of the paper's appendix B. As there, it is for experiments, and no job's result depends on it."""

import copy
from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from scipy.signal import lfilter
from torch import nn

from respmotion.learning.running import device, optimise, tensor

_MEMORY = 0.6  # of the running mean that the actions adjust
_DISCOUNT = 0.5
_STEPS, _SYNC, _BATCH = 1200, 100, 128


def _observed(signal: np.ndarray) -> np.ndarray:
    """(time, 2): the running mean and its slope."""
    level = signal[0] + lfilter([1 - _MEMORY], [1, -_MEMORY], signal - signal[0])
    return np.column_stack([level, np.diff(level, prepend=level[0])])


def train_smoother(signal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives a function from a noisy signal to each of its values as the ones before predict it."""
    torch.manual_seed(0)
    rng, seen, step = np.random.default_rng(0), _observed(signal), count()
    mean, scale = seen.mean(0), seen.std(0)
    actions = np.array([-1, 0, 1]) * 2 * abs(seen[:, 1]).mean()
    squares = (seen[:-1, :1] + actions - signal[1:, None]) ** 2
    states, rewards = tensor((seen - mean) / scale), tensor(-squares / squares.mean())
    online = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)).to(
        device()
    )
    target = copy.deepcopy(online)

    def loss() -> torch.Tensor:
        if next(step) % _SYNC == 0:
            target.load_state_dict(online.state_dict())
        # An action does not change the next state, so random actions explore everything.
        times, taken = rng.integers(len(rewards), size=_BATCH), rng.integers(3, size=_BATCH)
        with torch.no_grad():
            later = target(states[times + 1]).gather(1, online(states[times + 1]).argmax(1, keepdim=True))[
                :, 0
            ]
        return nn.functional.huber_loss(
            online(states[times])[np.arange(_BATCH), taken], rewards[times, taken] + _DISCOUNT * later
        )

    optimise(online.parameters(), loss, _STEPS, 5e-3, "Training the smoother")

    def smooth(noisy: np.ndarray) -> np.ndarray:
        own = _observed(noisy)
        with torch.no_grad():
            chosen = online(tensor((own - mean) / scale)).argmax(1).cpu().numpy()
        return np.append(noisy[0], (own[:, 0] + actions[chosen])[:-1])

    return smooth
