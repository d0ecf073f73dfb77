import contextlib

import numpy as np
import pytest

from respmotion import InputError
from respmotion.io.traces import read_trace


def read(tmp_path, text):
    (tmp_path / "trace.csv").write_bytes(text.encode())
    return read_trace(tmp_path / "trace.csv")


@pytest.mark.parametrize(
    "text",
    [
        "time,signal\n0,1.5\n0.5,-2\n1,3\n",
        "\ufeffTime;Signal\r\n0;1,5\r\n0,5;-2\r\n1;3\r\n",
        'Breathing, visit 2\n\n"TIME (ms)"\t"Belt"\n0\t1.5\n\n500\t-2\n1000\t3\n\t\n',
        'signal,time,\n"1,5",0,\n-2,"0,5",\n3,1,\n,,\n',
        "0 1.5\n0.5  -2\n1 3\n",
        "time,signal\nms,mm\n0,1.5\n500,-2\n1000,3\n",
        "time,signal\n23:59:59.5,1.5\n00:00:00,-2\n00:00:00.5,3\n",
        "time,signal\n1,3\n0.5,\N{MINUS SIGN}2\n0,1.5\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    trace = read(tmp_path, text)
    assert trace.values.tolist() == [1.5, -2, 3]
    assert trace.clock_from(None) == pytest.approx([0, 0.5, 1])


def test_a_lone_column_may_have_decimal_commas(tmp_path):
    assert read(tmp_path, "navigator\n1,5\n2,25\n3,5\n").values.tolist() == [1.5, 2.25, 3.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,signal\n0,1\n1,n/a\n2,3\n", "line 3: 'n/a' is not a number"),
        ("time,signal\n0,1\n1\n2,3\n", "line 3: 1 values"),
        ("time,x,y\n0,1,2\n1,2,3\n", "which column"),
        ("time;signal\n0;950\n1;1,050\n", "thousands"),
        ("time,signal\n0,1\n1,1\n", "flat"),
        ("time,signal\n", "no rows"),
        ("time,signal\n#N/A,1\n1,2\n2,3\n", "line 2"),
        ("time,signal\n0,\n1,\n2,\n", "line 2"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_mangled_tables_raise_nothing_but_input_errors(tmp_path):
    rng, clean = np.random.default_rng(0), "time,signal\n0,1.5\n0.5,-2\n1,3\n12:00:01,4\n"
    read_well = 0
    for _ in range(500):
        letters = list(clean[: rng.integers(len(clean))])
        for _ in range(rng.integers(3)):
            letters.insert(rng.integers(len(letters) + 1), rng.choice(list(',;"\n\t .:-e9#x')))
        with contextlib.suppress(InputError):
            read_well += np.isfinite(read(tmp_path, "".join(letters)).values).all()
    assert read_well > 20
