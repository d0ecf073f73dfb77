from typing import Any

from ManifoldMotionLib.replay import Replay
from ManifoldMotionLib.result_sections import Player
from ManifoldMotionLib.scrubber import SUMMARY
from ManifoldMotionLib.watcher import watcher
from respmotion.settings.track import FollowSettings
from respmotion_slicer.scene import MASK_KINDS
from respmotion_slicer.section import Section


class TrackSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, "Track", collapsed=True)
        tip = "Points or a segmentation, placed at exhale. A copy will move with the scan."
        self.add_selector("Target:", "Target", ("vtkMRMLMarkupsFiducialNode", *MASK_KINDS), tip)
        self.add_folder("Breath-hold:", "track_exhale", "Optional: the same slice positions, held at exhale.")
        self.add_form(FollowSettings, without=["exhale", "points", "save_motion"], prefix="track_")
        self.add_runner("Track", self.logic.track, Replay.show)
        self._summary = self.add_summary()
        self._player = Player(self)

    def refresh(self) -> None:
        super().refresh()
        motion = self.state.reference("Tracking")
        self._player.follow(watcher.follower_of(motion))
        self._summary.show(motion and motion.GetAttribute(SUMMARY))
