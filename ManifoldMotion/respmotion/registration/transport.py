import numpy as np

from respmotion.values import Grid
from respmotion.values.sampling import LinearSampler
from respmotion.values.slice_motion import Sampling

_LEAST_AREA = 0.2  # a field that all but folds must not blow the transported one up


def transported(at_exhale: np.ndarray, to_exhale: np.ndarray, nodes: Grid) -> np.ndarray:
    """Equation 5.7: a field (2, *nodes) of the exhale image, in each state of `to_exhale` (state, 2, *nodes)."""
    places = Sampling(nodes, nodes, nodes)(to_exhale)
    down, across = (LinearSampler(component)(places) for component in at_exhale)
    (a, c), (b, d) = (s.swapaxes(0, 1) for s in np.gradient(to_exhale, *nodes.spacing[1:], axis=(2, 3)))
    area = ((1 + a) * (1 + d) - b * c).clip(_LEAST_AREA)
    return np.stack([(1 + d) * down - b * across, (1 + a) * across - c * down], axis=1) / area[:, None]
