"""A tracked scan in the scene: the newest slice, and the exhale volume and targets under the estimated motion."""

from pathlib import Path

import numpy as np

from ManifoldMotionLib.mover import Mover, add_motion, read_path
from ManifoldMotionLib.scrubber import SUMMARY, verdict_on
from respmotion.io.archives import opening, read_archive, scan_from_arrays
from respmotion.io.images import read_volume
from respmotion.jobs.report import in_words
from respmotion.values.motion import FORMAT_VERSION
from respmotion_slicer import views
from respmotion_slicer.folders import kept_files
from respmotion_slicer.geometry import flipped, put_mask, put_points, put_volume, volumes_of
from respmotion_slicer.logic import Report
from respmotion_slicer.scene import Node, add_in_new_folder, add_node, set_window
from respmotion_slicer.timeline import add_timeline

_TARGET = "RespiratoryMotion.Target"


class Replay(Mover):
    def __init__(self, transform: Node) -> None:
        with opening("the tracked scan", "the scene"):
            saved = read_archive(kept_files(transform.GetNodeReference("Data"))["slices.npz"], FORMAT_VERSION)
            self.scan, self.confidence = scan_from_arrays(saved), saved["confidence"]
            self.bound_mm = saved.get("bound_mm", np.full(len(self.confidence), np.nan))
        self.first = len(self.scan) - len(self.confidence)
        super().__init__(transform)

    @property
    def verdict(self) -> str:
        return verdict_on(self.first + self.frame, self.confidence[self.frame], self.bound_mm[self.frame])

    def go_to(self, frame: int) -> None:
        super().go_to(frame)
        if node := self.transform.GetNodeReference("Slice"):
            newest = self.scan.slice_at(self.first + frame)
            put_volume(node, newest)
            views.turn_to(node, views.orientations_for(newest.grid)[0], flipped(newest.grid.centre).tolist())

    def show(self) -> None:
        newest, estimate = (self.transform.GetNodeReference(role) for role in ("Slice", "Estimate"))
        if newest and estimate:
            across = views.orientations_for(volumes_of(estimate, np.eye(4))[0].grid)
            through = [float(mm) for mm in self.transform.GetAttribute(_TARGET).split()]
            views.show([newest, estimate], across[::-1], through, [self.chart, None])
            self.go_to(self.frame)


def add_replay(folder: Path, report: Report, mask: Path | None) -> Replay:
    estimate, exhale = (
        add_in_new_folder("vtkMRMLScalarVolumeNode", "Tracked volume"),
        read_volume(folder / "exhale.nrrd"),
    )
    newest, points = add_node("vtkMRMLScalarVolumeNode", "Newest slice", estimate), np.array(report["points"])
    for node in (estimate, newest):
        put_volume(node, exhale)
        set_window(node, *np.percentile(exhale.voxels, [0.5, 99.5]))
    if mask:
        put_mask(
            target := add_node("vtkMRMLSegmentationNode", "Tracked segment", estimate), read_volume(mask)
        )
    else:
        put_points(target := add_node("vtkMRMLMarkupsFiducialNode", "Tracked points", estimate), points)
    rows = read_path(folder / "trajectories.csv")[:: len(points)]  # of the first point
    first, last = rows["frame"][[0, -1]].astype(int)
    browser = add_timeline("Tracking", range(first, last + 1), None, estimate)
    parts = {"Slice": newest, "Estimate": estimate, "Target": target}
    replay = add_motion(folder, ["motion.npz", "slices.npz"], browser, rows, points[0], parts)
    replay.transform.SetAttribute(_TARGET, " ".join(map(str, flipped(points[0]))))
    replay.transform.SetAttribute(SUMMARY, in_words(report))
    for node in (estimate, target):
        node.SetAndObserveTransformNodeID(replay.transform.GetID())
    return replay
