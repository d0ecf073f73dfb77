import contextlib
import json

from respmotion.evaluation import breathhold, thesis
from respmotion.evaluation.baselines import baselines
from respmotion.evaluation.tables import Figure, as_markdown, gathered, statistics
from respmotion.io.tables import write_table
from respmotion.jobs.report import Report
from respmotion.learning import installed
from respmotion.progress import track
from respmotion.settings.train import EvaluateSettings
from respmotion.version import VERSION

_SUBJECTS = {
    "coronal": 3,
    "mu": 1,
    "sagittal": 3,
    "tracking": 3,
    "pet": 1,
    "fusion": 5,
    "surrogate": 5,
    "smoothers": 5,
}
_FIRST_SEED = 1234


def run(settings: EvaluateSettings, report: Report) -> None:
    """Each subject of each experiment is kept as it is finished, so that a stopped run goes on from there."""
    names = list(_SUBJECTS) if settings.only == "all" else [settings.only]
    if not installed():
        for name in {"surrogate", "smoothers"} & set(names):
            report.check(f"Experiment {name}", None, "It needs torch and MONAI.")
            names.remove(name)
    if "fusion" in names and "SyN" not in baselines():
        report.check("SyN", None, "It needs antspyx.")
    cells = [(name, n) for name in names for n in range(1 if settings.quick else _SUBJECTS[name])]
    figures: list[Figure] = []
    kept = []
    report.unfinished.mkdir(parents=True, exist_ok=True)
    for name, subject in track(cells, "Experiments"):
        kept.append(file := report.unfinished / f"{VERSION}-{'quick-' * settings.quick}{name}-{subject}.json")
        if not file.exists():
            experiment = getattr(thesis, name, None) or getattr(breathhold, name)
            file.with_suffix(".part").write_text(
                json.dumps(list(experiment(_FIRST_SEED + subject, settings.quick)), default=float)
            )
            file.with_suffix(".part").replace(file)
        figures += json.loads(file.read_text())
    tables = gathered(figures)
    rows = [
        {"table": title, "row": name, "column": column, "subjects": len(values)}
        | statistics(values, next(iter(table.values()))[column])
        for title, table in tables.items()
        for name, row in table.items()
        for column, values in row.items()
    ]
    write_table(
        report.folder / "statistics.csv",
        {key: [row[key] for row in rows] for key in (rows[0] if rows else ())},
    )
    (report.folder / "tables.md").write_text(as_markdown(tables), encoding="utf-8")
    if report.pictures:
        from respmotion.jobs.pictures.evaluation import draw_table

        for title, table in tables.items():
            draw_table(
                title, table, report.folder / f"{title.lower().replace(',', '').replace(' ', '-')}.png"
            )
    report.say(f"{len(tables)} tables and curves are in tables.md and statistics.csv.")
    for file in kept:
        file.unlink()
    with contextlib.suppress(OSError):
        report.unfinished.rmdir()
