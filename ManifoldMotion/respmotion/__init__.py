"""Breathing motion in medical images. The names below load on first use, so that importing is instant."""

from importlib import import_module
from typing import Any

from respmotion.errors import InputError
from respmotion.version import VERSION as __version__

_HOMES = {
    "run": "jobs",
    "read_scan": "io.scans",
    "write_volume": "io.images",
    "reconstruct": "reconstruction.methods",
    "open_reconstruction": "reconstruction.store",
    "calibrate": "tracking.calibration",
    "save_tracker": "tracking.store",
    "load_tracker": "tracking.store",
    "TrackerSettings": "settings.track",
    "Grid": "values",
    "Volume": "values",
    "read_series": "io.series",
    "read_volume": "io.images",
    "write_field": "io.images",
    "register": "registration.engine",
    "register_many": "registration.engine",
    "warp": "registration.warping",
    "hold_breath": "breathhold.method",
    "hold_reconstruction": "jobs.breathhold_slices",
    "compound": "compounding.method",
    "correct_pet": "pet.method",
    "GatingSettings": "settings.compound",
    "EngineSettings": "settings.register",
    "FusionSettings": "settings.breathhold",
    "AlignSettings": "settings.reconstruct",
    "ScanSettings": "settings.reconstruct",
}

__all__ = ["InputError", "__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'respmotion' has no attribute {name!r}")
    return getattr(import_module(f"respmotion.{_HOMES[name]}"), name)
