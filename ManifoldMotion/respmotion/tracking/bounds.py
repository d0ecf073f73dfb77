"""How far the tracker's modes may be from the truth.

Their errors come from the exhale images and from the smoothing, which are the same in every sweep. So they do
not fall as slices are added, and the posterior of the fit says nothing of them. They do grow with the motion:

    var U_k(x) = (share^2 + unseen^2) typical_k + share_k^2 |U_k|^2 + through^2 (n . U_k)^2
                 + sliding^2 mean |U_k(x') - U_k(x)|^2 / (1 + P / P_0)

typical_k is |U_k|^2 where tissue moves, n is the normal of the slices, x' are the nodes nearby, and P is the
precision with which a sweep measures head-foot motion there. The factors are rounded from a quantile regression
of the true error on these terms, over simulated scans of every orientation, with pixels of 2 to 5 mm, and with
curved, lagging and deep breathing.
"""

import numpy as np

from respmotion.motion.running import RunningFit
from respmotion.values import SliceScan

_OF_TYPICAL = 0.045
_USUAL_GAP_MM = 8.0  # between slices further apart, that share grows in proportion
_OF_MAIN, _OF_LATER = 0.02, 0.14  # the first dimension of the state is the best known
_OF_MAIN_WHEN_DEEPER = 0.11  # past a usual inhale, and so past what the calibration saw
_OF_THROUGH = 0.3
_OF_SLIDING = 0.7
_WELL_SHOWN = 0.08  # P_0, in 1 / mm^2 for each sweep
_OF_OFFSET = 0.3
# Motion along the normal that goes unseen, as a share of what is seen, if the normal points left, back or up.
_UNSEEN_BY_ONE_SLICE = np.array([0.08, 0.3, 3.0])
_UNSEEN_BY_ONE_STACK = np.array([0.02, 0.07, 1.3])
_UNSEEN_IF_CROSSED = np.array([0.0, 0.03, 1.3])  # one crossing slice does not make up for axial ones
_SAMPLED_NODES = 1000
MOVING = 85  # the percentile of the nodes that stands for moving tissue


def sampled_nodes(fit: RunningFit) -> slice:
    return slice(None, None, len(fit.modes) // _SAMPLED_NODES + 1)


def typical_squares(fit: RunningFit) -> np.ndarray:
    """Of each mode's vector where tissue moves, in mm^2: (mode,)."""
    modes = fit.modes[sampled_nodes(fit)].reshape(-1, len(fit.stiffness), 3)
    return np.percentile((modes**2).sum(2), MOVING, axis=0)


def unseen_share(exhale: SliceScan) -> float:
    """How large the motion through the slices that they miss may be, over the motion that they show."""
    stack = exhale.stacks[0]
    if len(exhale.stacks) > 1:
        shares = _UNSEEN_IF_CROSSED
    else:
        shares = _UNSEEN_BY_ONE_STACK if len(stack.members) > 2 else _UNSEEN_BY_ONE_SLICE
    if not stack.grid.oriented:
        return float(shares[0])  # taken as sagittal, like most cines
    return float(np.linalg.norm(shares * stack.grid.normal))


def mode_variances(fit: RunningFit, unseen: float, rows: np.ndarray) -> np.ndarray:
    """Of each mode's vector at those nodes, in mm^2: (node, mode). The modes are those of `weights_of`."""
    modes = fit.modes.reshape(len(fit.modes), -1, 3)
    own, next_to = modes[rows], fit.neighbours[rows]
    nearby = np.hstack([next_to, fit.neighbours[next_to, np.arange(6)]])
    differences = modes[nearby] - own[:, None]
    sliding = np.einsum("nakc,nakc->nk", differences, differences) / nearby.shape[1]
    head_foot = (fit.normal[rows, 2, 2] + fit.normal[nearby, 2, 2].mean(1)) / (2 * fit.sweeps)
    sliding /= 1 + head_foot[:, None] / _WELL_SHOWN
    size = (own**2).sum(2)

    variances = _OF_SLIDING**2 * sliding + _OF_THROUGH**2 * (own @ fit.nodes.normal) ** 2
    everywhere = _OF_TYPICAL * max(fit.nodes.spacing[0] / _USUAL_GAP_MM, 1)
    variances[:, 1:] += (everywhere**2 + unseen**2) * typical_squares(fit)[1:]
    variances[:, 0] += _OF_OFFSET**2 * size[:, 0]
    variances[:, 1] += _OF_MAIN**2 * size[:, 1]
    variances[:, 2:-1] += _OF_LATER**2 * size[:, 2:-1]
    variances[:, -1] += _OF_MAIN_WHEN_DEEPER**2 * size[:, 1]
    return variances.astype(np.float32)


def missed_variance(precision: np.ndarray, missed: np.ndarray) -> float:
    """The mean square, in mm^2, of the displacement that one slice shows and the model does not.

    It sees what no mode holds, such as a heartbeat, a lag or a creeping organ. The arguments are `at_nodes`'s.
    """
    information = np.trace(precision, axis1=1, axis2=2) + 1e-9
    return float(((missed**2).sum(1) / information).sum() / information.sum())
