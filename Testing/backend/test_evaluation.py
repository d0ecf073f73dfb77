import csv

import pytest

import respmotion
from respmotion.evaluation import thesis
from respmotion.evaluation.tables import statistics


def test_statistics_match_their_closed_forms():
    found = statistics([6.0, 7, 8, 9, 10], [1.0, 3, 5, 7, 9])
    assert (found["mean"], found["wilcoxon_p"], found["cliffs_delta"]) == pytest.approx(
        (8, 2 / 32, (19 - 4) / 25)
    )
    assert 6 < found["low"] < 8 < found["high"] < 10


def test_a_stopped_evaluation_goes_on_where_it_was(tmp_path, monkeypatch):
    seeds = []

    def stopping(seed, quick):
        seeds.append(seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return [("Table", "row", "Seed", seed)]

    monkeypatch.setattr(thesis, "sagittal", stopping)
    with pytest.raises(KeyboardInterrupt):
        respmotion.run("evaluate", output=tmp_path / "out", only="sagittal")
    assert not (tmp_path / "out").exists()
    respmotion.run("evaluate", output=tmp_path / "out", only="sagittal")
    assert seeds == [1234, 1235, 1235, 1236]
    assert "Table,row,Seed,3,1235," in (tmp_path / "out/statistics.csv").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
def test_every_experiment_runs_and_alignment_beats_none(tmp_path, monkeypatch):
    for network in ("alignment", "dqn"):  # test_learning.py trains them in full
        monkeypatch.setattr(f"respmotion.learning.{network}._STEPS", 20)
    report = respmotion.run("evaluate", output=tmp_path / "out", quick=True)
    rows = csv.DictReader((tmp_path / "out/statistics.csv").read_text().splitlines())
    psnr = {
        r["row"]: float(r["mean"])
        for r in rows
        if r["table"] == "VBH tables 1 and 3" and "truth" in r["column"]
    }
    assert min(psnr[name] for name in ("respmotion", "B-spline", "Demons")) > psnr["no alignment"] + 3
    assert sum(name.endswith(".png") for name in report["files"]) == 11
