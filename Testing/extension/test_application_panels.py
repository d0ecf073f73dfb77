import re

import numpy as np
import pytest
import slicer

from respmotion.settings.simulate import SimulateSettings
from respmotion.simulation.pet import pet_gates, with_tracer
from respmotion.simulation.series import simulate_series
from respmotion.simulation.ultrasound import simulate_view
from respmotion.values import Grid, VolumeSeries
from support.scenes import add_sequence, reopened, shown


@pytest.mark.slow
def test_two_views_in_the_scene_are_compounded(app, sorter, subject, tmp_path):
    sorter.open_everything()
    for n in range(2):
        add_sequence(
            simulate_view(subject, SimulateSettings(volumes=120, pixel=4), n).series, name=f"Probe{n}"
        )
        sorter.enter(f"View {n}:", f"Probe{n}")
    sorter.run("Compound")
    reopened(tmp_path / "scene.mrb")
    result = sorter.logic.state.reference("Compounded")
    after, before = (shown(result.GetNodeReference(role)) for role in ("After", "Before"))
    assert sorter.reads("from exhale through inhale") and after.grid.matches(before.grid)
    assert after.voxels.max() > before.voxels.max()


def test_pet_is_corrected_and_its_profiles_are_shown(app, sorter, subject):
    grid = Grid.axial((30,) * 3, 3.5, subject.anatomy.lesion - 60)
    motion = simulate_series(SimulateSettings(kind="phases", volumes=6), subject, grid)
    add_sequence(motion.series, name="MR")
    add_sequence(pet_gates(with_tracer(subject, 13), grid, motion.states, np.ones(6), 0), name="Gates")
    sorter.open_everything()
    sorter.enter("PET gates:", "Gates")
    sorter.run("Correct")
    assert "choose a motion series" in app.messages.pop()
    sorter.enter("Motion:", "MR")
    sorter.run("Correct")
    result = sorter.logic.state.reference("Corrected")
    after, before = (shown(result.GetNodeReference(role)).voxels for role in ("After", "Before"))
    assert sorter.reads("the peak goes from") and after.max() > 1.3 * before.max()
    assert result.GetNumberOfPlotSeriesNodes() == 6
    said = re.search(r"RAS \((.+?)\)", result.GetAttribute("RespiratoryMotion.Summary"))[1]
    assert np.array(said.split(","), float) == pytest.approx(subject.anatomy.lesion * (-1, -1, 1), abs=6)
    right = app.manager.sliceWidget("RespiratoryMotionRight").mrmlSliceCompositeNode()
    assert right.GetBackgroundVolumeID() == result.GetNodeReferenceID("After")


def test_sequences_of_two_patients_are_not_combined(app, sorter):
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    for name, number in {"Gates": "17", "MR": "18"}.items():
        proxy = add_sequence(VolumeSeries.of(np.ones((2, 3, 3, 3)), Grid.axial((3, 3, 3))), name=name)
        patient = tree.CreateSubjectItem(tree.GetSceneItemID(), name)
        tree.SetItemUID(patient, "DICOM", number)
        tree.CreateItem(tree.CreateStudyItem(patient, "Study"), proxy)
    sorter.open_everything()
    sorter.enter("PET gates:", "Gates")
    sorter.enter("Motion:", "MR")
    sorter.run("Correct")
    assert "different patients" in app.messages.pop()
