"""Learning a plane's few modes of motion, and reading any slice's motion in terms of them."""

from dataclasses import replace

import numpy as np

from respmotion.registration.engine import Registrar, nodes_of
from respmotion.registration.pyramid import Images, matrices, voxel_size
from respmotion.settings.register import EngineSettings
from respmotion.values import Grid, separable
from respmotion.values.sampling import LinearSampler
from respmotion.values.slice_motion import Sampling, SliceMotion, inverses_in_plane

MODES = 6
_LEVEL_MM = (2.0, 4.0)
_LEVEL_PIXELS = 6000
_SMOOTHNESS = 3.0  # what passes through a slice must not be taken for motion in it
_DAMPING = 1e-3
_ROBUST = 9.0  # times the mean squared miss


def level_of(plane: Grid) -> float:
    """The spacing at which motion is measured: finer where a small field of view makes that cheap."""
    affordable = voxel_size(plane) * np.sqrt(np.prod(plane.shape) / _LEVEL_PIXELS)
    return float(np.clip(np.clip(affordable, *_LEVEL_MM), min(voxel_size(plane), 16), 16))


def register_slices(
    fixed: np.ndarray, moving: np.ndarray, plane: Grid, smoothness: float = _SMOOTHNESS
) -> tuple[np.ndarray, Grid]:
    """From each `fixed` image to the one `moving`: mm down and across (image, 2, *nodes), and the nodes."""
    mm = level_of(plane)
    registrar = Registrar(Images(fixed[:, None], plane), EngineSettings(resolution=mm, smoothness=smoothness))
    fields = registrar(Images(moving[None, None], plane), coarsest=3 * mm, effort=0.5, jumps=False)
    nodes = registrar.levels[-1].nodes
    return nodes_of(fields, nodes).swapaxes(0, 1), nodes


def softened(images: np.ndarray, plane: Grid, finer: float = 1) -> tuple[np.ndarray, Grid]:
    shrunk = Images(images[:, None], plane).shrunk(level_of(plane), finer)
    return shrunk.voxels[:, 0], shrunk.grid


def structure(image: np.ndarray, plane: Grid, nodes: Grid) -> np.ndarray:
    """How well motion down and across can be seen around each node: the mean squared slope (2, *nodes)."""
    (soft,), grid = softened(image[None], plane)
    slopes = np.array(np.gradient(soft, *grid.spacing[1:]))
    return separable.apply(matrices(grid, nodes, 0.5 * voxel_size(nodes)), slopes**2)


def principal_modes(fields: np.ndarray, visibility: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Modes of 1 mm RMS where they can be seen, and each field's scores."""
    weights = np.sqrt(visibility / (visibility.sum() or 1))
    left, strengths, _ = np.linalg.svd((fields * weights).reshape(len(fields), -1), full_matrices=False)
    lacking = (0, max(MODES - len(strengths), 0))
    left, strengths = (
        np.pad(left, ((0, 0), lacking))[:, :MODES],
        np.pad(strengths, lacking)[:MODES].clip(1e-3),
    )
    return np.tensordot((left / strengths).T, fields, 1).astype(np.float32), left * strengths


class ModeReader:
    """Finds the scores of softened images by Gauss-Newton steps."""

    def __init__(self, motion: SliceMotion) -> None:
        (template,), fine = softened(motion.template[None], motion.plane, 1.6)
        self._motion, self._sampler = motion, LinearSampler(template)
        self._sampling = Sampling(motion.nodes, motion.plane.coarsened(level_of(motion.plane)), fine)
        modes = separable.apply(self._sampling.spline, motion.modes * self._sampling.per_mm[:, 0])
        self._down, self._across = down, across = modes.reshape(len(modes), 2, -1).swapaxes(0, 1)
        products = (
            down[:, None] * down,
            across[:, None] * across,
            down[:, None] * across + across[:, None] * down,
        )
        self._pairs = np.concatenate(products, axis=2).reshape(len(modes) ** 2, -1)

    def __call__(self, soft: np.ndarray, scores: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """From those `scores`. Also gives what motion leaves unexplained: (image, pixel)."""
        count, rank = scores.shape
        for _ in range(steps):
            warped, slopes = self._sampler.with_slopes(self._sampling(self._motion.fields(scores)))
            misses, (down, across) = (soft - warped).reshape(count, -1), slopes.reshape(2, count, -1)
            # What comes and goes, such as flow in a vessel, must not pull.
            squares = misses**2
            weights = 1 / (1 + squares / (_ROBUST * squares.mean(1, keepdims=True) + 1e-20))
            pulls = down * weights, across * weights
            normal = np.hstack([pulls[0] * down, pulls[1] * across, pulls[0] * across]) @ self._pairs.T
            normal = normal.reshape(count, rank, rank).astype(float)
            normal += (_DAMPING * np.trace(normal, axis1=1, axis2=2) / rank + 1e-20)[:, None, None] * np.eye(
                rank
            )
            push = (pulls[0] * misses) @ self._down.T + (pulls[1] * misses) @ self._across.T
            step = np.linalg.solve(normal, push[..., None])[..., 0].clip(-3, 3).astype(np.float32)
            scores = scores + step
        return scores, misses - down * (step @ self._down) - across * (step @ self._across)


def averaged(motion: SliceMotion, images: np.ndarray, scores: np.ndarray) -> SliceMotion:
    """With the mean of these images, each with its motion undone, as the template."""
    back = inverses_in_plane(motion.fields(scores), motion.nodes)
    places = Sampling(motion.nodes, motion.plane, motion.plane)(back)
    seen = np.all([abs(along - (n - 1) / 2) < n / 2 for along, n in zip(places, images.shape[1:])], axis=0)
    shares = seen + np.float32(1e-3)
    shares /= shares.sum(0)

    def undone(values: np.ndarray) -> np.ndarray:
        return np.einsum("nji,nji->ji", shares, LinearSampler(values, batched=True)(places))

    motion = replace(motion, template=undone(images))
    # A second round restores the detail that interpolation cost the first.
    return replace(motion, template=motion.template + undone(images - motion.images(scores)))
