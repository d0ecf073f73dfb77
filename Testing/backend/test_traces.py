import gzip
import json

import numpy as np
import pytest

from respmotion.errors import InputError
from respmotion.io.traces import read_trace

VARIAN = """[Header]
Data_layout=amplitude,phase,timestamp,validflag,ttlin,mark,ttlout
Samples_per_second=25
[Data]
-1.0,0.1,5000,0,0,,1
-2.0,0.2,5040,0,0,Z,1
9.0,0.3,5080,-1,0,,1
-4.0,0.4,5120,0,0,,1
"""
SIEMENS = """1 2 20 2 5002 LOGVERSION 102 6002 100 200 5000 300 5002 note 7 6002 400 5003
RESP Freq Per: 0 0
LogStartMDHTime:  86399970
LogStopMDHTime:   30
"""


def test_varian_rises_on_inhale_and_skips_lost_samples(tmp_path):
    (file := tmp_path / "a.VXP").write_text(VARIAN, newline="\r\n")
    trace = read_trace(file)
    assert trace.values.tolist() == [1, 2, 4]
    assert np.allclose(trace.times, [0, 0.04, 0.12])


def test_siemens_drops_marks_and_meets_the_scanners_clock_across_midnight(tmp_path):
    (file := tmp_path / "a.resp").write_text(SIEMENS)
    trace = read_trace(file)
    assert trace.values.tolist() == [100, 200, 300, 400]
    assert np.allclose(trace.at(2, np.array([0, 0.02]), start=0.01), [300, 400])


def test_bids_takes_the_respiratory_column_from_either_file(tmp_path):
    about = {"Columns": ["cardiac", "respiratory"], "SamplingFrequency": 2, "StartTime": -1}
    (tmp_path / "a_physio.json").write_text(json.dumps(about))
    (tmp_path / "a_physio.tsv.gz").write_bytes(gzip.compress(b"9\t1\n8\t2\n7\t4\n"))
    for file in tmp_path.iterdir():
        trace = read_trace(file)
        assert (trace.values.tolist(), trace.times.tolist()) == ([1, 2, 4], [-1, -0.5, 0])


@pytest.mark.parametrize(("name", "text"), [("a.vxp", VARIAN), ("a.resp", SIEMENS)])
def test_a_log_that_is_cut_or_garbled_is_read_or_refused(tmp_path, name, text):
    rng, refused = np.random.default_rng(0), 0
    for cut in range(len(text)):
        for damaged in (text[:cut], text[:cut] + rng.choice(list("x-,. \n9")) + text[cut + 1 :]):
            (tmp_path / name).write_text(damaged)
            try:
                assert np.isfinite(read_trace(tmp_path / name).values).all()
            except InputError:
                refused += 1
    assert refused > len(text) / 2


def test_empty_last_columns_and_a_short_row_of_units_are_read(tmp_path):
    (file := tmp_path / "a.csv").write_text("time;signal;mark;note\nms;;;\n0;1;0;\n40;2;0;\n80;1;0;\n")
    assert np.allclose(read_trace(file).times, [0, 0.04, 0.08])


def test_a_point_that_may_group_thousands_is_refused(tmp_path):
    (file := tmp_path / "a.csv").write_text("time;signal\n800;1\n900;2\n1.000;1\n1.100;3\n")
    with pytest.raises(InputError, match="group thousands"):
        read_trace(file)
