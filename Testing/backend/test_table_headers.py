"""What a table says of itself counts, and what a spreadsheet adds to it does not."""

import numpy as np
import pytest

from respmotion import InputError
from respmotion.io.gates import read_gate_table
from respmotion.io.points import read_points
from respmotion.io.tables import read_table
from respmotion.io.traces import read_trace


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "X [RAS];Y [RAS];Z [RAS]\n-40;25;10\n-8;-6;3\n",
        "x_ras_cm,y_ras_cm,z_ras_cm\n-4,2.5,1\n-.8,-.6,.3\n",
        "R (m),A (m),S (m)\n-.04,.025,.01\n-.008,-.006,.003\n",
        "Targets\nr,a,s\n-40,25,10\n-8,-6,3\n",
        "l_cm,p_cm,s_cm\n4,-2.5,1\n.8,.6,.3\n",
        "x (centimetres),y,z\n4,-2.5,1\n.8,.6,.3\n",
        "x,y,z\nm,m,m\n.04,-.025,.01\n.008,.006,.003\n",
        "# space: right-anterior-superior\n# units: cm\n-4 2.5 1\n-.8 -.6 .3\n",
        "# x y z\n40 -25 10\n8 6 3\n",
        "Targets in RAS, in metres\nx,y,z\n-.04,.025,.01\n-.008,-.006,.003\n",
        "x,y,z\n# in cm\n4,-2.5,1\n# 9,9,9\n.8,.6,.3\n",
        "x,y,z,unit,coordinate system\n-4,2.5,1,cm,RAS\n-.8,-.6,.3,cm,RAS\n",
        "Sex: M\nSlice gap (cm): 0.5\nHeight 1.8 m\nx,y,z\n40,-25,10\n8,6,3\n",
        "name,x,y,z\n1,40,-25,10\nName,X,Y,Z\nB,8,6,3\n",
        "name,x,y,z\nA,40,-25,10\nB,8,6,3\nTotal,48,-19,13\n",
        "name,x,y,z\nA,40,-25,10\nB,8,6,3\nMean,24,-9.5,6.5\nMax,40,6,10\n",
        "name,x,y,z\nCentre,40,-25,10\nMax,8,6,3\n",
    ],
)
def test_points_come_out_in_lps_millimetres(saved, text):
    assert read_points(saved(text)) == pytest.approx(np.array([[40, -25, 10], [8, 6, 3]]))


def test_a_markups_file_has_its_unit_too(saved):
    text = '{"markups": [{"coordinateUnits": "um", "controlPoints": [{"position": [1000, 2000, 500]}]}]}'
    assert read_points(saved(text, "a.mrk.json")).tolist() == [[1, 2, 0.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x (voxels),y (voxels),z (voxels)\n1,2,3\n", "unit of the column"),
        ("# positions in pixels\nx,y,z\n1,2,3\n", "in pixels"),
        ("x (0.1 mm),y (0.1 mm),z (0.1 mm)\n1,2,3\n", "unit of the column"),
        ("# from RAS to LPS\nx,y,z\n1,2,3\n", "LPS and RAS"),
        ("x (RAI),y (RAI),z (RAI)\n1,2,3\n", "RAI"),
        ("x,y,z,unit\n1,2,3,cm\n1,2,3,mm\n", "one known unit"),
        ("x,y,z\nNaN,NaN,NaN\n1,2,3\n", "line 2"),
        ("x,y,z\n1,2,3\nz,y,x\n4,5,6\n7,8,9\n", "line 3"),
    ],
)
def test_points_that_could_mean_two_things_are_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "Gate,Start [mins],End [mins]\n1,0,0.25\n2,0.25,1\n",
        "gate,start (msecs),end\n1,0,15000\n2,15000,60000\n",
        "gate,duration in hours\n1,0.00416666667\n2,0.0125\n",
        "# all times in minutes\ngate,duration\n1,0.25\n2,0.75\nTotal,1\n",
        "gate,start,end\n1,0,5\ngate,start,end\n2,5,50\n1,50,60\nSum,55,115\n",
    ],
)
def test_gates_come_out_in_seconds(saved, text):
    assert read_gate_table(saved(text), 2).durations == pytest.approx([15, 45])


@pytest.mark.parametrize(
    "text",
    [
        "time (\N{MICRO SIGN}s),signal\n0,1\n3000000,2\n6000000,4\n",
        "Time (milli-seconds),signal (cm)\n0,1\n3000,2\n6000,4\n",
        "minutes,signal\n0,1\n0.05,2\n0.1,4\n",
        "time,signal\nminutes,a.u.\n0,1\n0.05,2\n0.1,4\n",
        "Time unit: min\nScan of 5 min\ntime,signal\n0,1\n0.05,2\n0.1,4\nAverage,2.33\n",
        "# time signal\n0 1\n3 2\n6 4\n",
        "time,signal\ns,mm\n0,1\ntime,signal\ns,mm\n3,2\n6,4\n",
        "AcquisitionTime,signal\n115957.5,1\n120000.5,2\n120003.5,4\n",
    ],
)
def test_a_traces_times_come_out_in_seconds(saved, text):
    trace = read_trace(saved(text))
    assert trace.values.tolist() == [1, 2, 4]
    assert trace.clock_from(None) == pytest.approx([0, 3, 6])


@pytest.mark.parametrize(
    "text", ["time (ticks)\n0\n4\n", "time (10 ms)\n0\n4\n", "# in ms or minutes\ntime\n0\n4\n"]
)
def test_times_in_an_unknown_unit_are_refused(saved, text):
    with pytest.raises(InputError, match="unit"):
        read_table(saved(text)).seconds(0)


@pytest.mark.parametrize(
    "title", ["Lesion in the right anterior superior segment", "Targets for the 2-cm lesion", "Ras Smith"]
)
def test_a_title_in_plain_words_leaves_the_points_alone(saved, title):
    points = read_points(saved(f"{title}\nname,x,y,z\nGTV,1,2,3\nMax,4,5,6\nMin,7,8,9\n"))
    assert points.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    "remark", ["10-minute scan", "Operator: Ms Smith", "Rate in breaths/minute", "Scan time (min:sec) = 5:30"]
)
def test_a_remark_in_plain_words_leaves_the_times_alone(saved, remark):
    assert read_table(saved(f"# {remark}\ntime\n0\n4\n")).seconds(0)[0].tolist() == [0, 4]


def test_ras_that_may_be_the_gene_is_asked_about(saved):
    with pytest.raises(InputError, match="not whether of the coordinates"):
        read_points(saved("Liver metastasis, a RAS mutant\nx,y,z\n1,2,3\n"))
