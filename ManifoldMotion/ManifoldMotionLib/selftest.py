import unittest

import numpy as np
import slicer

from ManifoldMotionLib.logic import ReconstructionLogic
from respmotion.io.images import read_image_file
from respmotion.settings.reconstruct import ReconstructSettings
from respmotion_slicer.geometry import volumes_of


def check_reconstruction(test: unittest.TestCase, logic: ReconstructionLogic) -> None:
    """What the scene shows must be much nearer the phantom's truth than the unsorted scan is."""
    slicer.mrmlScene.Clear()
    truth = read_image_file(logic.make_phantom().wait() / "truth.seq.nrrd")
    scrubber = logic.reconstruct(settings=ReconstructSettings()).wait()
    scrubber.show()
    scan, errors = scrubber.result.scan, []
    for frame, true in zip(range(0, len(scan), len(scan) // len(truth.frames)), truth.frames):
        scrubber.go_to(frame)
        shown = volumes_of(scrubber.volume(), np.eye(4))[0]
        test.assertTrue(shown.grid.matches(truth.grid))
        errors.append([np.mean((volume.voxels - true) ** 2) for volume in (shown, scan.unsorted(frame))])
    sorted_error, unsorted_error = np.sqrt(np.mean(errors, axis=0))
    test.assertLess(sorted_error, 0.7 * unsorted_error)
