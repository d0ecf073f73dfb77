"""The image of one position in any breathing state."""

from dataclasses import dataclass

import numpy as np

from respmotion.values.slice_motion import SliceMotion

_TREND = 0.3


@dataclass(frozen=True, eq=False)
class PositionModel:
    """The template, moved as the state says, plus the changes that motion within the plane cannot explain."""

    motion: SliceMotion
    drive: np.ndarray  # (1 + dimension, mode): from the first dimensions of a state to the scores
    anchors: np.ndarray  # states that were seen here
    mixing: np.ndarray  # from `likeness` to the weights of the changes
    changes: np.ndarray  # (change, row, column)
    limits: np.ndarray  # the least and greatest value that was acquired

    def images(self, states: np.ndarray) -> np.ndarray:
        images = self.motion.images(with_one(states)[:, : len(self.drive)] @ self.drive)
        weights = (likeness(states, self.anchors) @ self.mixing).astype(np.float32)
        images += (weights @ self.changes.reshape(len(self.changes), -1)).reshape(images.shape)
        return images


def with_one(states: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(states)), states])


def likeness(states: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    # Past what was seen, motion is carried on, but changes in appearance are held.
    states = states.clip(anchors.min(0), anchors.max(0))
    bumps = np.exp(-((states[:, None] - anchors) ** 2).sum(2) / 2)
    return with_one(np.hstack([_TREND * (states - anchors.mean(0)), bumps]))
