"""A user's MONAI network. Its configuration could name any code, so only plain values and known names are read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from respmotion.errors import InputError
from respmotion.learning.from_monai import MetaTensor, nets, sliding_window_inference, transforms
from respmotion.learning.running import device
from respmotion.registration.warping import resampled
from respmotion.values import Grid, Volume

NETWORKS = ("UNETR", "SwinUNETR", "UNet", "BasicUNet", "DynUNet", "SegResNet", "AttentionUnet", "VNet")
_APPLIED = (
    "Orientation",
    "Spacing",
    "ScaleIntensity",
    "ScaleIntensityRange",
    "ScaleIntensityRangePercentiles",
    "NormalizeIntensity",
)
_NEEDLESS = (
    "LoadImage",
    "EnsureChannelFirst",
    "AddChannel",
    "EnsureType",
    "ToTensor",
    "CastToType",
    "CropForeground",
)
_TO_RAS = np.array([-1, -1, 1])
# The affine that we give MONAI is RAS. It warns unless it is told so.
_DEFAULTS = {"Orientation": {"labels": (("L", "R"), ("P", "A"), ("I", "S"))}}


def _plain(value: Any, config: Mapping[str, Any], depth: int = 0) -> Any:
    """With references resolved."""
    if isinstance(value, list):
        return [_plain(item, config, depth + 1) for item in value]
    if isinstance(value, str) and value[:1] == "@" and value[1:] in config and depth < 10:
        return _plain(config[value[1:]], config, depth + 1)
    if (isinstance(value, str) and value.startswith(("$", "@", "%"))) or (
        isinstance(value, dict) and "_target_" in value
    ):
        raise InputError(f"the configuration computes a value ({str(value)[:40]}); write the value itself")
    return value


def _call(entry: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _plain(value, config)
        for key, value in entry.items()
        if key[0] != "_" and key not in ("keys", "allow_missing_keys")
    }


def _name(entry: Mapping[str, Any]) -> str:
    return entry["_target_"].rpartition(".")[2]


class BundleSegmenter:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        definition = config["network_def"] if "network_def" in config else config["network"]
        if _name(definition) not in NETWORKS:
            raise InputError(f"its network is none of {', '.join(NETWORKS)}")
        self._network, fresh = (
            getattr(nets, _name(definition))(**_call(definition, config)) for _ in range(2)
        )
        weights = next((weights[key] for key in ("model", "state_dict") if key in weights), weights)
        weights = {name.removeprefix("module."): value for name, value in weights.items()}
        # What starts at a fixed value, such as a norm's scale, never stays there in training.
        starts = dict(fresh.named_parameters())
        fixed = [name for name, value in self._network.named_parameters() if torch.equal(value, starts[name])]
        self._network.load_state_dict(weights)
        if fixed and all(torch.equal(weights[name], starts[name]) for name in fixed):
            raise InputError("its network was never trained")
        self._network.to(device()).eval()
        self._steps = []
        for step in config["preprocessing"]["transforms"]:
            if (name := _name(step).removesuffix("d")) in _APPLIED:
                arguments = _DEFAULTS.get(name, {}) | _call(step, config)
                self._steps.append(getattr(transforms, name)(**arguments))
            elif name not in _NEEDLESS:
                raise InputError(f"its preprocessing has the step {name[:40]}, which is not supported")
        self._window = _plain(config["inferer"]["roi_size"], config)

    @torch.no_grad()
    def __call__(self, volume: Volume) -> Volume:
        """Everything but the background."""
        affine = np.eye(4)
        affine[:3] = (np.vstack([volume.grid.steps[::-1], volume.grid.origin]) * _TO_RAS).T
        image = MetaTensor(
            torch.tensor(volume.voxels.T.astype(np.float32))[None], affine=torch.tensor(affine)
        )
        for step in self._steps:
            image = step(image)
        scores = sliding_window_inference(
            image.as_tensor()[None], self._window, 1, self._network, sw_device=device(), device="cpu"
        )[0]
        inside = (scores[0] > 0 if len(scores) == 1 else scores.argmax(0) > 0).numpy().T
        rows = image.affine.numpy()[:3].T * _TO_RAS
        share = resampled(
            Volume(inside.astype(np.float32), Grid(inside.shape, rows[3], rows[2::-1])), volume.grid
        )
        return Volume((share.voxels > 0.5).astype(np.uint8), volume.grid)
