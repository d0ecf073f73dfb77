"""Whether neighbouring positions show the same anatomy, as they must to show motion through their planes."""

from itertools import pairwise

import numpy as np

from respmotion.states.continuity import cosine
from respmotion.values import SliceScan, separable
from respmotion.values.stack import Stack

_BLUR_MM = 6.0
_IMAGES = 8
# The correlation of their edges: about 0.8 at 8 mm apart. Brightness alone would match in any two views of a chest.
_ALIKE = 0.45


def shares_anatomy(scan: SliceScan, stack: Stack) -> bool:
    plane = scan.positions[stack.members[0]].plane
    if len(stack.members) < 2 or min((coarse := plane.coarsened(_BLUR_MM)).shape[1:]) < 2:
        return False
    shrink = separable.between(plane, coarse, _BLUR_MM)[1:]
    means = (separable.apply(shrink, scan.positions[p].images[:_IMAGES]).mean(0) for p in stack.members)
    edges = [np.array(np.gradient(mean)) for mean in means]
    cosines = [cosine(a, b) for a, b in pairwise(edges)]
    return bool(np.median(cosines) >= _ALIKE)
