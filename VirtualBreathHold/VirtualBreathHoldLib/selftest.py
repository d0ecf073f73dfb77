import unittest

import numpy as np
import slicer

from respmotion.io.images import read_image_file
from respmotion.settings.breathhold import BreathholdSettings
from respmotion_slicer.geometry import volumes_of
from VirtualBreathHoldLib.logic import FusionLogic
from VirtualBreathHoldLib.result_nodes import show


def check_fusion(test: unittest.TestCase, logic: FusionLogic) -> None:
    """Where the phantom moves, the fusion must be much nearer its truth than one frame is."""
    slicer.mrmlScene.Clear()
    truth = read_image_file(logic.make_phantom().wait() / "truth.seq.nrrd")
    fused = logic.fuse(settings=BreathholdSettings(reference="2")).wait()
    show(fused)
    spread, errors = truth.frames.std(0), []
    for node in (fused, fused.GetNodeReference("Reference")):
        shown = volumes_of(node, np.eye(4))[0]
        test.assertTrue(shown.grid.matches(truth.grid))
        errors.append(
            (shown.voxels.astype(float) - truth.frames[2])[spread > np.percentile(spread, 85)].std()
        )
    test.assertLess(errors[0], 0.75 * errors[1])
