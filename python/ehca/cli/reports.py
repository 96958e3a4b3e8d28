# SPDX-License-Identifier: GPL-2.0-or-later
"""The options and the reports of the commands that run many guests."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from .. import host, outputs
from ..config import Config
from ..errors import Error
from ..shards import Shard
from . import coverage, options
from .terminal import say, show


class Report(Protocol):
    def table(self) -> str: ...

    def json(self) -> str: ...

    def junit(self) -> str: ...


def _shard(text: str) -> Shard:
    try:
        return Shard.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_files(add: options.Add) -> None:
    add('--json', metavar='FILE', help='write the results as JSON')
    add('--junit', metavar='FILE', help='write the results as JUnit XML')


def add_options(add: options.Add) -> None:
    add('-j', '--jobs', metavar='N', type=options.count,
        default=len(os.sched_getaffinity(0)),
        help='how many to run at a time (default: %(default)s)')
    add('--shard', metavar='I/N', type=_shard, default=Shard(),
        help="do only part I of N, for 'merge' to put together")
    add_files(add)
    coverage.add_options(add)


def given(args: argparse.Namespace,
          actions: list[argparse.Action]) -> list[str]:
    """The words for those options that the user has set."""
    words = []
    for option in actions:
        value = getattr(args, option.dest)
        if value != option.default:
            for each in value if isinstance(value, list) else [value]:
                name, text = option.option_strings[-1], str(each)
                words += ([f'{name}={text}'] if text.startswith('-')
                          else [name, text])
    return words


def check(config: Config, args: argparse.Namespace) -> None:
    """Refuse a report that cannot be written, before the run takes minutes."""
    paths: dict[str, str | None] = {
        '--json': args.json, '--junit': args.junit,
        '--html': getattr(args, 'html', None)}
    outputs.check_config(config, {**paths, '--coverage': args.coverage})
    for path in filter(None, paths.values()):
        outputs.check_writable(path)


def publish(report: Report, args: argparse.Namespace,
            more: Sequence[tuple[Path | str | None, str]] = ()) -> bool:
    """Write each form of the report; return whether all were written.

    `more` has the path and the text of further forms.
    """
    written = True
    with host.signals_deferred():
        for path, text in [(args.json, report.json()),
                           (args.junit, report.junit()), *more]:
            try:
                if path:
                    outputs.replace(Path(path), text.encode(errors='replace'))
            except Error as error:
                say(error)
                written = False
        show(report.table())
    return written
