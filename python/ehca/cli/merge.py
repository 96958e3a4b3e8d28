# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run merge."""

import argparse
import collections
import json
import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import files
from ..config import Config
from ..coverage import Coverage
from ..errors import Error, Status
from ..explore import corpus
from ..selftest import report as selftest
from ..shards import Shard
from ..sweep import report as sweep
from . import explore, reports
from .parser import Parser

_DESCRIPTION = """\
Put together what the shards of a sweep, a self-test or a search have written,
and report and exit as that command would have."""
_MAX_REPORT = 256 * files.MIB
_VERSIONS = {sweep.FORMAT: sweep.VERSION, selftest.FORMAT: selftest.VERSION}
_DAMAGE = (KeyError, TypeError, AttributeError, RecursionError)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser('merge', 'PATH... [OPTION...]', description=_DESCRIPTION)
    add = parser.add_argument
    add('paths', metavar='PATH', nargs='+', type=Path,
        help="a shard's --json of a sweep or a self-test, its --corpus of a "
             'search, or its --coverage, whose name ends in .info')
    reports.add_files(add)
    add('--coverage', metavar='FILE', help='write the sum of the coverage')
    add('--corpus', metavar='DIR', type=Path,
        help='the folder to merge a search into (default: '
             f'{explore.DEFAULT_CORPUS})')
    explore.add_html(add)
    args = parser.parse(argv, intermixed=True)
    for path in args.paths:
        try:
            path.stat()
        except OSError as error:
            parser.error(f'{path}: {files.cause(error)}')
    args.folders = [path for path in args.paths if path.is_dir()]
    args.infos = [path for path in args.paths
                  if path.suffix == '.info' and path not in args.folders]
    args.reports = [path for path in args.paths
                    if path not in args.folders + args.infos]
    if bool(args.folders) == bool(args.reports):
        parser.error('give either JSON files or the folders of a search')
    if args.reports and (args.corpus or args.html):
        parser.error('--corpus and --html are for a search')
    if args.coverage and not args.infos:
        parser.error("--coverage needs the shards' files of coverage")
    return args


def _read(path: Path) -> Mapping[str, Any]:
    try:
        part: dict[str, Any] = json.loads(files.read(path, _MAX_REPORT))
        if part['version'] != _VERSIONS[part['format']]:
            raise ValueError(f"it has version {part['version']!r}, which this "
                             'launcher does not know')
        return {**part, 'shard': Shard.parse(part['shard']),
                'run': str(part['run'])}
    except (OSError, ValueError) as error:
        raise Error(Status.USAGE, f'{path}: {files.cause(error)}') from error
    except _DAMAGE as error:
        raise Error(Status.USAGE, f'{path}: not the JSON of a sweep or a '
                    'self-test; a search has folders to merge') from error


def _check_whole(parts: list[Mapping[str, Any]]) -> None:
    """A missing shard must not pass for one that has found nothing."""
    if len({(part['format'], part['run'], part['shard'].total)
            for part in parts}) > 1:
        raise Error(Status.USAGE, 'the files are not the shards of one run: '
                    'their kernels or options differ')
    total = parts[0]['shard'].total
    counts = collections.Counter(part['shard'].number for part in parts)
    for number in range(1, total + 1):
        if counts[number] != 1:
            raise Error(Status.USAGE, f'shard {number}/{total} is '
                        + ('given twice' if counts[number] else 'missing'))


def _merge_reports(args: argparse.Namespace, coverage: Coverage) -> int:
    parts = sorted(map(_read, args.reports), key=operator.itemgetter('shard'))
    _check_whole(parts)
    try:
        report: sweep.Report | selftest.Report
        if parts[0]['format'] == sweep.FORMAT:
            report = sweep.Report.merge(parts)
        else:
            report = selftest.Report.merge(parts, coverage.totals())
        written = reports.publish(report, args)
    except (ValueError, *_DAMAGE) as error:
        raise Error(Status.USAGE,
                    f'the files cannot be merged: {error!r}') from error
    return int(report.has_failed) if written else Status.OUTPUT


def main(argv: list[str]) -> int:
    args = _parse(argv)
    reports.check(Config(), args)
    coverage = Coverage()
    for path in args.infos:
        coverage.read(path)
    status = (_merge_reports(args, coverage) if args.reports
              else explore.publish(corpus.merge(
                  args.folders, args.corpus or explore.DEFAULT_CORPUS), args))
    if args.coverage:
        coverage.write(args.coverage)
    return status
