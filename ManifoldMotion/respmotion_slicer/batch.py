"""One case, or a folder of cases, from `Slicer --no-main-window --python-script`. It never opens a dialog."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from respmotion.cli.options import add_settings, settings_from
from respmotion.errors import InputError, one_line
from respmotion.jobs import JOBS
from respmotion.jobs.report import in_words, reliable
from respmotion_slicer.logic import JobLogic


def run_batch(logic: JobLogic, job: str, words: Sequence[str]) -> int:
    """2 if no case could start, 1 if any failed, 3 if any result is not to be relied on, and otherwise 0."""
    parser = argparse.ArgumentParser(prog=f"{job}.py", description=JOBS[job].summary, allow_abbrev=False)
    parser.add_argument("input", type=Path, help="a case, or with --cases a folder of them")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder for the results")
    parser.add_argument(
        "--cases", action="store_true", help="take each folder or image file in INPUT as a case"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    add_settings(parser, JOBS[job].settings)
    try:
        arguments = parser.parse_args(words[1:] if words[:1] == ["--"] else words)
        settings = settings_from(JOBS[job].settings, arguments)
        cases = (
            _cases(arguments.input, arguments.output)
            if arguments.cases
            else {arguments.input: arguments.output}
        )
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError) as error:
        print(one_line(error), file=sys.stderr)
        return 2
    failures = unreliable = 0
    # Slicer logs what is printed, and folders are often named after patients, so cases go by number.
    for number, (source, output) in enumerate(cases.items(), 1):
        try:
            report = logic.to_folder(job, source, output, settings, arguments.overwrite).wait()
            unreliable += not reliable(report)
            outcome = ("done. " if reliable(report) else "failed a check. ") + in_words(report)
        except Exception as error:
            failures += 1
            outcome = "failed: " + str(error).replace(str(output.absolute()), "OUTPUT").replace(
                str(source.absolute()), "INPUT"
            )
        print(f"Case {number} of {len(cases)} {one_line(outcome)}", flush=True)
    if failures:
        return 1
    return 3 if unreliable else 0


def _cases(folder: Path, output: Path) -> dict[Path, Path]:
    from respmotion.io.images import image_format

    entries = [
        e for e in sorted(folder.iterdir()) if not e.name.startswith(".") and e.resolve() != output.resolve()
    ]
    cases = {entry: output / entry.name for entry in entries if entry.is_dir() or image_format(entry)}
    if not cases:
        raise InputError("INPUT holds no folders or image files")
    return cases
