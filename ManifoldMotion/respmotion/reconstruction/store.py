"""The result folder, as docs/formats.md describes it."""

import io
import json
import tokenize
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from respmotion.errors import InputError
from respmotion.io.archives import opening, read_archive, scan_as_arrays, scan_from_arrays, write_archive
from respmotion.io.ledger import record_files, record_patient
from respmotion.io.tables import write_table
from respmotion.progress import track
from respmotion.reconstruction.position_model import PositionModel
from respmotion.reconstruction.result import Embedding, Reconstruction
from respmotion.states.postures import Postures
from respmotion.values.motion import MotionModel
from respmotion.values.slice_motion import SliceMotion

FORMAT_VERSION = 2  # version 1 lacks the 3D motion, its bounds and the postures
MANIFEST = "reconstruction.json"
_MOTION, _POSTURES = "motion_", "postures_"
_MODEL_PARTS = ("drive", "anchors", "mixing", "changes", "limits")


def save_reconstruction(result: Reconstruction, folder: Path) -> None:
    arrays = scan_as_arrays(result.scan) | {"chosen": result.chosen, "signal": result.signal}
    if result.states is not None and result.confidence is not None:
        arrays |= {"states": result.states, "confidence": result.confidence}
    if result.motion:
        arrays |= {_MOTION + name: values for name, values in result.motion.as_arrays().items()}
    if result.bound_mm is not None and result.postures:
        arrays |= {"bound_mm": result.bound_mm}
        arrays |= {_POSTURES + name: values for name, values in vars(result.postures).items()}
    for p, model in enumerate(result.models):
        arrays |= {f"{name}{p}": getattr(model, name) for name in _MODEL_PARTS}
        arrays |= {f"template{p}": model.motion.template, f"modes{p}": model.motion.modes}
    for number, embedding in enumerate(result.embeddings):
        arrays |= {f"embedding{number}_frames": embedding.frames, f"embedding{number}": embedding.points}
    # The large ones have files of their own, which can be mapped into memory.
    large = [name for name in arrays if name.startswith(("images", "changes"))]
    (folder / "slices").mkdir()
    for name in track(large, "Saving"):
        np.save(folder / f"slices/{name}.npy", arrays.pop(name))
    write_archive(folder / "alignment.npz", arrays, FORMAT_VERSION)
    columns = {n: arrays[n] for n in ("time", "position", "signal", "confidence", "bound_mm") if n in arrays}
    write_table(folder / "signal.csv", {"frame": np.arange(len(result))} | columns)
    stored = ["alignment.npz", *(f"slices/{name}.npy" for name in large)]
    manifest = {
        "format_version": FORMAT_VERSION,
        "method": result.method,
        "findings": result.findings,
        "embeddings": len(result.embeddings),
        "slices": large,
        "checksums": {name: zlib.crc32(np.memmap(folder / name, np.uint8, "r").data) for name in stored},
    }
    manifest["own_checksum"] = _checksum_of(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def _checksum_of(manifest: dict[str, Any]) -> int:
    """Of its values, so that other line ends or indents are no damage."""
    return zlib.crc32(json.dumps({k: v for k, v in manifest.items() if k != "own_checksum"}).encode())


def _require_intact(manifest: dict[str, Any], content: Callable[[str], np.ndarray]) -> None:
    if not manifest.keys() & {"checksums", "own_checksum"}:
        return  # release 0.1.0 wrote neither
    if manifest.get("own_checksum") != _checksum_of(manifest):
        raise InputError(f"{MANIFEST} is damaged")
    for name, checksum in manifest["checksums"].items():
        if zlib.crc32(content(name).data) != checksum:
            raise InputError(f"{name} is damaged, or belongs to another result")


def is_stored(name: str) -> bool:
    """Whether a file of the result folder is needed to open it."""
    return name in (MANIFEST, "alignment.npz") or name.endswith(".npy")


def open_reconstruction(folder: Path | str) -> Reconstruction:
    """Pixels are checked once, and then stay on disk until a frame needs them."""
    if not Path(folder, MANIFEST).is_file():
        raise InputError(f"{folder}: not a reconstruction result, since it has no {MANIFEST}")

    def content(name: str) -> np.ndarray:
        record_files([Path(folder, name)])
        return np.memmap(Path(folder, name), np.uint8, "r")

    result = read_reconstruction(content, folder)
    record_patient(Path(folder), result.scan.patient)
    return result


def _array(data: np.ndarray) -> np.ndarray:
    """A view of the bytes of a .npy file, which np.load would copy."""
    header = io.BytesIO(data[:4096].tobytes())
    np.lib.format.read_magic(header)
    try:
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(header)
    except (SyntaxError, tokenize.TokenError):
        raise InputError("the header of a .npy file is damaged") from None
    return np.frombuffer(data[header.tell() :], dtype).reshape(shape, order="F" if by_column else "C")


def read_reconstruction(content: Callable[[str], np.ndarray], where: object) -> Reconstruction:
    """`content(name)` gives the bytes of a file of the result."""
    with opening("the result", where):
        manifest = json.loads(content(MANIFEST).tobytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"format version {manifest['format_version']} needs a newer respmotion")
        _require_intact(manifest, content)
        arrays = read_archive(content("alignment.npz"), FORMAT_VERSION)
        arrays |= {name: _array(content(f"slices/{Path(name).name}.npy")) for name in manifest["slices"]}
        scan = scan_from_arrays(arrays)
        embeddings = tuple(
            Embedding(arrays[f"embedding{n}_frames"], arrays[f"embedding{n}"])
            for n in range(manifest["embeddings"])
        )
        models = tuple(
            PositionModel(
                SliceMotion(position.plane, arrays[f"template{p}"], arrays[f"modes{p}"]),
                **{name: arrays[f"{name}{p}"] for name in _MODEL_PARTS},
            )
            for p, position in enumerate(scan.positions if "template0" in arrays else ())
        )
        motion, postures = (
            {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
            for prefix in (_MOTION, _POSTURES)
        )
        return Reconstruction(
            scan,
            manifest["method"],
            arrays["chosen"],
            arrays["signal"],
            embeddings,
            states=arrays.get("states"),
            confidence=arrays.get("confidence"),
            models=models,
            findings=manifest["findings"],
            motion=MotionModel.from_arrays(motion) if motion else None,
            bound_mm=arrays.get("bound_mm"),
            postures=Postures(**postures) if postures else None,
        )
