"""Errors against a simulation's truth."""

from collections.abc import Callable

import numpy as np

from respmotion.parallel import each
from respmotion.simulation.series import SimulatedSeries
from respmotion.simulation.slices import SimulatedScan
from respmotion.values import Volume


class ReconstructionScore:
    """RMS error where breathing changes the picture most, away from the heart, on evenly spread frames."""

    def __init__(self, simulated: SimulatedScan, count: int = 16) -> None:
        self.scan = simulated.scan
        self.frames = np.linspace(0, len(self.scan) - 1, count).round().astype(int).tolist()
        self.truth = np.array([v.voxels for v in each(simulated.truth(self.frames).load, range(count))])
        from_heart = self.scan.stacks[0].grid.points() - simulated.subject.anatomy.heart
        spread = self.truth.std(0) * (np.linalg.norm(from_heart, axis=-1) > 70)
        self.region = spread >= np.percentile(spread, 85)

    def error(self, frame: Callable[[int], Volume]) -> float:
        return self._rms(np.array([frame(number).voxels for number in self.frames]))

    def unsorted_error(self) -> float:
        return self.error(self.scan.unsorted)

    def best_stack_error(self) -> float:
        """The limit of any method that only picks acquired slices."""
        best = np.empty_like(self.truth)
        for p, region in enumerate(self.region):
            images = self.scan.positions[p].images
            seen = images[:, region].astype(np.float32)
            best[:, p] = images[[((seen - true[region]) ** 2).sum(1).argmin() for true in self.truth[:, p]]]
        return self._rms(best)

    def _rms(self, volumes: np.ndarray) -> float:
        # The slice acquired at a frame's own instant is known to every method, and is left out.
        unseen = np.arange(len(self.region)) != self.scan.position_of[self.frames, None]
        return float(np.sqrt(np.mean((volumes - self.truth)[unseen[..., None, None] & self.region] ** 2)))


def fusion_errors(simulated: SimulatedSeries, fused: Volume, frame: int) -> dict[str, float]:
    """RMS errors against the noise-free `frame`, where breathing changes the picture most."""
    truth = simulated.truth(frame).voxels.astype(np.float32)
    frames = np.array([volume.voxels for volume in simulated.series], np.float32)
    spread = frames.std(0)
    region = spread >= np.percentile(spread, 85)
    candidates = {"one_frame": frames[frame], "plain_mean": frames.mean(0), "fused": fused.voxels}
    return {
        name: float(np.sqrt(np.mean((voxels - truth)[region] ** 2))) for name, voxels in candidates.items()
    }
