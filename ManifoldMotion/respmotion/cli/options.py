"""The command line, made from the jobs' settings classes."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from respmotion.errors import InputError
from respmotion.jobs import JOBS, SCAN_INPUT
from respmotion.settings.base import Settings, settings_of
from respmotion.settings.reconstruct import ScanSettings
from respmotion.version import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="respmotion", description="Breathing motion in medical images.")
    top.add_argument("--version", action="version", version=VERSION)
    commands = top.add_subparsers(dest="job", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, inputs: tuple[tuple[str, str], ...], many: bool = False
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for input_name, explanation in inputs:
            added.add_argument(
                input_name, metavar=input_name.upper(), type=Path, nargs="+" if many else 1, help=explanation
            )
        added.add_argument(
            "--progress", choices=("bar", "lines", "none"), default="bar", help="how progress is shown"
        )
        added.add_argument(
            "--while-exists", type=Path, metavar="FILE", help="stop cleanly once FILE is removed"
        )
        return added

    info = command("info", "say what was understood of an input", (SCAN_INPUT,))
    info.add_argument("--json", action="store_true", help="print JSON")
    add_settings(info, ScanSettings)
    for job in JOBS.values():
        added = command(job.name, job.summary, job.inputs, job.many)
        default = Path("respmotion-demo") if job.name == "demo" else None
        added.add_argument(
            "-o",
            "--output",
            type=Path,
            metavar="OUT",
            default=default,
            required=not default,
            help="the folder to create",
        )
        added.add_argument("--overwrite", action="store_true", help="replace an earlier result in OUT")
        added.add_argument("--no-pictures", action="store_true", help="draw no pictures")
        add_settings(added, job.settings)
    return top


def add_settings(command: argparse.ArgumentParser, owner: type) -> None:
    groups = {False: command.add_argument_group("settings"), True: command.add_argument_group("advanced")}
    for spec in settings_of(owner):
        details = [spec.unit, "" if spec.default is None or spec.kind is bool else f"default {spec.default}"]
        text = spec.help + (f" ({', '.join(filter(None, details))})" if any(details) else "")
        kind: dict[str, Any] = {"type": spec.kind, "choices": spec.choices or None}
        if spec.kind is bool:
            kind = {"action": "store_true"}
        groups[spec.advanced].add_argument(
            spec.option, default=spec.default, help=text.replace("%", "%%"), **kind
        )


def settings_from[Chosen: Settings](owner: type[Chosen], arguments: argparse.Namespace) -> Chosen:
    return owner(**{spec.name: getattr(arguments, spec.name) for spec in settings_of(owner)})
