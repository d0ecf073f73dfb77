"""The result folder, as docs/formats.md describes it."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from respmotion.errors import InputError
from respmotion.io.tables import write_table
from respmotion.progress import track
from respmotion.reconstruction.position_model import PositionModel
from respmotion.reconstruction.result import Embedding, Reconstruction
from respmotion.values import Grid, SlicePosition, SliceScan, Timing
from respmotion.values.slice_motion import SliceMotion

FORMAT_VERSION = 1
MANIFEST = "reconstruction.json"
_MODEL_PARTS = ("drive", "anchors", "mixing", "limits")


def save_reconstruction(result: Reconstruction, folder: Path) -> None:
    scan = result.scan
    (folder / "slices").mkdir()
    for number, position in enumerate(track(scan.positions, "Saving")):
        np.save(folder / f"slices/{number:03}.npy", position.images)
    arrays = {"position": scan.position_of, "chosen": result.chosen, "signal": result.signal}
    if scan.timing.times is not None:
        arrays["time"] = scan.timing.times
    if result.states is not None and result.confidence is not None:
        arrays |= {"states": result.states, "confidence": result.confidence}
    for number, model in enumerate(result.models):
        # The large one has a file of its own, which can be mapped into memory.
        np.save(folder / f"slices/{number:03}-changes.npy", model.changes)
        parts = {name: getattr(model, name) for name in _MODEL_PARTS}
        parts |= {"template": model.motion.template, "modes": model.motion.modes}
        arrays |= {f"model{number}_{name}": part for name, part in parts.items()}
    for number, embedding in enumerate(result.embeddings):
        arrays |= {f"embedding{number}_frames": embedding.frames, f"embedding{number}": embedding.points}
    np.savez(folder / "alignment.npz", **arrays)  # type: ignore[arg-type]
    columns = {"frame": np.arange(len(scan))} | {
        n: arrays[n] for n in ("time", "position", "signal", "confidence") if n in arrays
    }
    write_table(folder / "signal.csv", columns)
    manifest = {
        "format_version": FORMAT_VERSION,
        "method": result.method,
        "modality": scan.modality,
        "timing": {"kind": scan.timing.kind, "source": scan.timing.source},
        "notes": scan.notes,
        "findings": result.findings,
        "modelled": bool(result.models),
        "embeddings": len(result.embeddings),
        "positions": [{"stack": p.stack, "plane": p.plane.as_json()} for p in scan.positions],
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def is_stored(name: str) -> bool:
    """Whether a file of the result folder is needed to open it."""
    return name in (MANIFEST, "alignment.npz") or name.endswith(".npy")


def open_reconstruction(folder: Path | str) -> Reconstruction:
    """Pixels stay on disk until a frame needs them."""
    if not Path(folder, MANIFEST).is_file():
        raise InputError(f"{folder}: not a reconstruction result, since it has no {MANIFEST}")
    return read_reconstruction(lambda name: np.memmap(Path(folder, name), np.uint8, "r"), folder)


def _array(data: np.ndarray) -> np.ndarray:
    """A view of the bytes of a .npy file, which np.load would copy."""
    header = io.BytesIO(data[:4096].tobytes())
    np.lib.format.read_magic(header)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(header)
    return np.frombuffer(data[header.tell() :], dtype).reshape(shape, order="F" if by_column else "C")


def read_reconstruction(content: Callable[[str], np.ndarray], where: object) -> Reconstruction:
    """`content(name)` gives the bytes of a file of the result."""
    try:
        manifest = json.loads(content(MANIFEST).tobytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"format version {manifest['format_version']} needs a newer respmotion")
        with np.load(io.BytesIO(content("alignment.npz").tobytes())) as archive:
            arrays = dict(archive)
        positions = tuple(
            SlicePosition(
                Grid(**entry["plane"]),
                _array(content(f"slices/{number:03}.npy")),
                np.flatnonzero(arrays["position"] == number),
                entry["stack"],
            )
            for number, entry in enumerate(manifest["positions"])
        )
        timing = Timing(**manifest["timing"], times=arrays.get("time"))
        scan = SliceScan(positions, timing, manifest["modality"], tuple(manifest["notes"]))
        embeddings = tuple(
            Embedding(arrays[f"embedding{n}_frames"], arrays[f"embedding{n}"])
            for n in range(manifest["embeddings"])
        )
        models = tuple(
            PositionModel(
                SliceMotion(position.plane, arrays[f"model{n}_template"], arrays[f"model{n}_modes"]),
                changes=_array(content(f"slices/{n:03}-changes.npy")),
                **{name: arrays[f"model{n}_{name}"] for name in _MODEL_PARTS},
            )
            for n, position in enumerate(positions if manifest["modelled"] else ())
        )
        of_joint = (arrays.get("states"), arrays.get("confidence"), models, manifest["findings"])
        return Reconstruction(
            scan, manifest["method"], arrays["chosen"], arrays["signal"], embeddings, *of_joint
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{where}: the result cannot be opened ({error})") from None
