"""A mask is kept whole, and is not taken for another frame's."""

import numpy as np
import pytest

import respmotion
from respmotion.io.sequences import write_sequence
from respmotion.jobs import JOBS
from respmotion.registration.masks import mask_on
from respmotion.simulation.breathing import one_breath
from respmotion.values import Grid, VolumeSeries
from support.scans import ball


def test_a_thin_mask_between_two_slices_is_not_lost():
    slices, fine = Grid.axial((5, 20, 20), (8, 2, 2)), Grid.axial((40, 40, 40))
    found = slices.points()[mask_on(ball(fine, (20, 20, 11.5), 3), slices)]
    assert len(found) == 4  # 0.11 ml
    assert np.median(found, 0) == pytest.approx((20, 20, 8), abs=1)


@pytest.mark.parametrize("job", ["breathhold", "register"])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_mask_given_for_the_wrong_image_fails_a_check(subject, tmp_path, job, swapped):
    grid, states = (
        Grid.axial((20, 16, 16), 3.5, subject.anatomy.lesion - [28, 28, 45]),
        one_breath(4)[[2, 0, 1]],
    )
    camera, path = subject.camera(grid), subject.trajectory(subject.anatomy.lesion, states)
    series = VolumeSeries.of(np.array([camera(state) for state in states]), grid)
    images, masks = ([tmp_path / f"{name}{n}.nrrd" for n in range(2)] for name in ("image", "mask"))
    for n in range(2):
        respmotion.write_volume(images[n], series[n])
        respmotion.write_volume(masks[n], ball(grid, path[n], 6))
    if job == "register":
        settings = dict(zip(("fixed_mask", "moving_mask"), masks[::-1] if swapped else masks))
    else:
        write_sequence((images := [tmp_path / "a.seq.nrrd"])[0], series)
        settings = {"mask": masks[0], "mask_frame": int(swapped), "reference": "0"}
    report = JOBS[job].run(images, tmp_path / "out", JOBS[job].settings(**settings), pictures=False)
    outcomes = {check["outcome"] for check in report["checks"] if " fits its " in check["check"]}
    assert outcomes == {"failed" if swapped else "passed"}
