"""Whether neighbouring positions show the same anatomy, as they must to show motion through their planes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from respmotion.states.continuity import cosine
from respmotion.states.features import binned_plane
from respmotion.states.measuring import thinned
from respmotion.values import SliceScan, separable
from respmotion.values.stack import Stack

_BLUR_MM = 6.0
_IMAGES = 8
# The correlation of their edges: about 0.8 at 8 mm apart. Brightness alone would match in any two views of a chest.
_ALIKE = 0.45
_ZIGZAG_BLUR_MM, _ZIGZAG_IMAGES = 4.0, 40
_ZIGZAG = 0.55  # under 0.5 in ordinary sweeps, and 1 to 3 in those that keep exact step


def shares_anatomy(scan: SliceScan, stack: Stack) -> bool:
    plane = scan.positions[stack.members[0]].plane
    if len(stack.members) < 2 or min((coarse := plane.coarsened(_BLUR_MM)).shape[1:]) < 2:
        return False
    shrink = separable.between(plane, coarse, _BLUR_MM)[1:]
    means = (separable.apply(shrink, scan.positions[p].images[:_IMAGES]).mean(0) for p in stack.members)
    edges = [np.array(np.gradient(mean)) for mean in means]
    cosines = [cosine(a, b) for a, b in pairwise(edges)]
    return bool(np.median(cosines) >= _ALIKE)


def zigzags(scan: SliceScan, images: Sequence[np.ndarray]) -> bool:
    """Whether the positions' mean images differ as if by breathing, as in a sweep that keeps step with it.

        median over p of |c_p . (M_p - (M_p-1 + M_p+1) / 2)| / sigma_p

    M_p is the mean of position p's binned `images`, c_p their main component, and sigma_p their spread along it.
    """
    stack = scan.stacks[0]
    if scan.in_turn or len(stack.members) < 3 or not shares_anatomy(scan, stack):
        return False
    plane = binned_plane(scan.positions[stack.members[0]])
    shrink = separable.between(plane, plane.coarsened(_ZIGZAG_BLUR_MM), _ZIGZAG_BLUR_MM)[1:]
    small = [separable.apply(shrink, thinned(images[p], _ZIGZAG_IMAGES)) for p in stack.members]
    steps, found = np.diff([own.mean(0) for own in small], 2, axis=0) / 2, []
    for own, step in zip(small[1:], steps):
        rows = (own - own.mean(0)).reshape(len(own), -1)
        squares, courses = np.linalg.eigh(rows @ rows.T)
        found.append(abs(courses[:, -1] @ rows @ step.ravel()) * np.sqrt(len(rows)) / (squares[-1] + 1e-20))
    return bool(np.median(found) > _ZIGZAG)
