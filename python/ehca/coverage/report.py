# SPDX-License-Identifier: GPL-2.0-or-later
"""Coverage as figures, as a summary and as HTML."""

import os
import shutil
import subprocess
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .. import host
from ..errors import Error, Status
from ..findings import printable
from . import tracefile
from .tracefile import Sources


class Totals(NamedTuple):
    """Of one module.  `lines` is 0 without debug information."""

    lines: int
    lines_run: int
    functions: int
    functions_entered: int
    # The names of the other functions, by the name of their file
    never_entered: dict[str, list[str]]
    # Of the functions' code; 0 but for an x86 module that has no lines
    bytes: int = 0
    bytes_run: int = 0


def totals(sources: Sources) -> Totals:
    missed: dict[str, list[str]] = {}
    for path, source in sorted(sources.items()):
        for name in source.functions():
            if not source.calls[name]:
                missed.setdefault(os.path.basename(path), []).append(name)
    every = sources.values()
    return Totals(sum(len(source.lines) for source in every),
                  sum(len(+source.lines) for source in every),
                  sum(len(source.starts) for source in every),
                  sum(len(+source.calls) for source in every), missed,
                  sum(source.size for source in every),
                  sum(source.bytes_run.bit_count() for source in every))


def _share(part: int, whole: int, what: str) -> str:
    """Rounded down, so that only all is 100%."""
    return f'{part} of {whole} {what} ({1000 * part // (whole or 1) / 10}%)'


def summary(modules: Mapping[str, Totals]) -> str:
    rows = []
    for module, total in modules.items():
        functions = _share(total.functions_entered, total.functions,
                           'functions')
        if total.bytes:
            functions += ', ' + _share(total.bytes_run, total.bytes, 'bytes')
        rows.append(f'coverage of {module}: ' + (
            f"{_share(total.lines_run, total.lines, 'lines')}, {functions}"
            if total.lines else f'{functions}\n  no lines and no inlined '
            'functions: they need debug information and addr2line'))
        if total.never_entered:
            rows.append('  never entered:')
        for file, names in total.never_entered.items():
            rows += textwrap.wrap(
                f'{file}: ' * bool(total.lines) + ' '.join(names), 79,
                initial_indent=4 * ' ', subsequent_indent=6 * ' ',
                break_long_words=False)
    return printable(''.join(f'{row}\n' for row in rows))


def html(modules: Mapping[str, Sources], folder: Path) -> list[str]:
    """Return the paths of the source files that cannot be read."""
    with_lines = {name: sources for name, sources in modules.items()
                  if totals(sources).lines}
    if not with_lines:
        raise Error(Status.USAGE, 'an HTML report needs lines, and the run '
                    'had no debug information')
    if not shutil.which('genhtml'):
        raise Error(Status.USAGE, 'an HTML report needs genhtml, from the '
                    'package lcov')
    absent = [path for sources in with_lines.values() for path in sources
              if not (os.path.isfile(path) and os.access(path, os.R_OK))]
    with host.private_folder() as scratch:
        (scratch / 'coverage.info').write_bytes(
            os.fsencode(tracefile.text(with_lines)))
        # lcov 2 refuses what optimized code has, such as a line that ran in a
        # function that was never entered, and wants sources that it does not
        # show.  lcov 1 ignores these settings.
        done = subprocess.run(
            ['genhtml', '--quiet', '--legend', '--output-directory', 'html',
             '--rc', 'check_data_consistency=0',
             '--rc', 'ignore_errors=inconsistent,source',
             *(['--no-source'] if absent else []), 'coverage.info'],
            cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True,
            errors='replace', check=False)
        if done.returncode:
            raise Error(Status.OUTPUT, printable(
                f'genhtml failed: {done.stderr.strip()[-2000:]}'))
        # Some versions of genhtml hand the folder's name to a shell.
        try:
            shutil.copytree(scratch / 'html', folder, dirs_exist_ok=True)
        except OSError as error:
            raise Error(Status.OUTPUT, f'cannot write {folder}: '
                        f'{error.strerror or error}') from error
    return absent
