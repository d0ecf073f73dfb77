"""SGA.REG's comparison of neighbouring positions: each is first deformed to look like the other (thesis 5.2.3)."""

import numpy as np

from respmotion.manifold.distances import gaussian, normalised, squared_distances
from respmotion.registration.modes import register_slices
from respmotion.registration.transport import transported
from respmotion.values import Grid
from respmotion.values.sampling import LinearSampler
from respmotion.values.slice_motion import Sampling

_AT_ONCE = 50


class RegisteredPosition:
    """A position's images, each registered to its exhale image."""

    def __init__(self, images: np.ndarray, plane: Grid, exhale: int) -> None:
        self.images, self.plane, self.exhale = images, plane, images[exhale]
        batches = np.split(images, range(_AT_ONCE, len(images), _AT_ONCE))
        fields, nodes = zip(*(register_slices(batch, self.exhale, plane) for batch in batches))
        self.to_exhale, self.nodes = np.concatenate(fields), nodes[0]

    def distances_to(self, other: "RegisteredPosition") -> np.ndarray:
        """From each of these images, deformed to look like the other position, to each of its images."""
        (between,), _ = register_slices(other.exhale[None], self.exhale, self.plane, smoothness=1)
        places = Sampling(self.nodes, self.plane, self.plane)(
            transported(between, self.to_exhale, self.nodes)
        )
        deformed = LinearSampler(self.images, batched=True)(places)
        rows = (images.reshape(len(images), -1) for images in (deformed, other.images))
        return normalised(np.sqrt(squared_distances(*rows)))


def registration_kernel(a: RegisteredPosition, b: RegisteredPosition, sigma: float) -> np.ndarray:
    """Equations 5.8 and 5.9."""
    return gaussian(((a.distances_to(b) + b.distances_to(a).T) / 2) ** 2, sigma)
