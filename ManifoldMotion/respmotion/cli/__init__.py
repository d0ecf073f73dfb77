"""The `respmotion` command."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from respmotion.cli.console import interruptible, shown_progress
from respmotion.cli.options import parser, settings_from
from respmotion.errors import InputError, one_line
from respmotion.jobs import JOBS
from respmotion.jobs.report import in_words, reliable
from respmotion.settings.reconstruct import ScanSettings


def main(words: Sequence[str] | None = None) -> int:
    # Our own threads fill the cores; BLAS threads beside them would only spin.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    try:
        arguments = parser().parse_args(words)
        with interruptible(arguments.while_exists), shown_progress(arguments.progress):
            text, code = (_info(arguments), 0) if arguments.job == "info" else _job(arguments)
        print(text)
    except InputError as error:
        return _failed(2, error)
    except OSError as error:
        return _failed(
            2, f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        )
    except MemoryError:
        return _failed(2, "there is not enough memory for this input")
    except KeyboardInterrupt:
        return _failed(130, "stopped; nothing was written")
    except Exception as error:
        if os.environ.get("RESPMOTION_TRACEBACK"):
            raise
        return _failed(
            1, f"a fault of ours ({type(error).__name__}: {error}); RESPMOTION_TRACEBACK=1 shows where"
        )
    return code


def _failed(code: int, cause: object) -> int:
    print(f"respmotion: {one_line(cause)}", file=sys.stderr)
    return code


def _info(arguments: argparse.Namespace) -> str:
    from respmotion.jobs.info import describe
    from respmotion.jobs.wording import in_lines

    described = describe(arguments.input[0], settings_from(ScanSettings, arguments))
    return json.dumps(described, indent=1) if arguments.json else "\n".join(in_lines(described))


def _job(arguments: argparse.Namespace) -> tuple[str, int]:
    job = JOBS[arguments.job]
    inputs = [path for name, _ in job.inputs for path in getattr(arguments, name)]
    settings = settings_from(job.settings, arguments)
    report: dict[str, Any] = job.run(
        inputs, arguments.output, settings, arguments.overwrite, not arguments.no_pictures
    )
    return f"{in_words(report)}\nDone in {report['timings']['total']:.1f} s.", 0 if reliable(report) else 3
