# SPDX-License-Identifier: GPL-2.0-or-later
"""Which lines and functions of a guest have run; see docs/selftest.rst."""

import collections
import itertools
import os
import re
import threading
from pathlib import Path

from .. import files, outputs
from ..errors import Error, Status
from . import report, tracefile
from .code import Code, Counts
from .report import Totals
from .tracefile import Source, Sources

MAX_FILE = 256 * files.MIB


def _merge(into: Sources, sources: Sources) -> None:
    for path, source in sources.items():
        into.setdefault(path, Source()).add(source)


class Coverage:
    """The sum over some machines and files.

    Give it to Config.coverage; each machine adds its counts when it closes.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[Code, Counts] = {}
        self._read: dict[str, Sources] = {}

    def add(self, code: Code, counts: Counts) -> None:
        """Add the counts of one machine or one search."""
        with self._lock:
            total = self._counts.setdefault(
                code, Counts(collections.Counter(), {}))
            total.runs.update(counts.runs)
            total.sizes.update(counts.sizes)

    def read(self, path: Path | str) -> None:
        """Add a file of write(), which must be of the same builds."""
        try:
            modules = tracefile.parse(files.read(Path(path), MAX_FILE).decode(
                'utf-8-sig', 'surrogateescape'))
        except (OSError, ValueError) as error:
            raise Error(Status.USAGE,
                        f'{path}: {files.cause(error)}') from error
        known = self.modules()
        for name, sources in modules.items():
            if not tracefile.same_code(known.get(name, sources), sources):
                raise Error(Status.USAGE, f'{path} is of another build of '
                            f'{name}: its files, lines or functions differ')
        with self._lock:
            for name, sources in modules.items():
                _merge(self._read.setdefault(name, {}), sources)

    def modules(self) -> dict[str, Sources]:
        """A second build of a module is NAME_2, and so on."""
        modules: dict[str, Sources] = {}
        with self._lock:
            for name, sources in [
                    *self._read.items(),
                    *((re.sub(r'\W', '_', code.name), code.sources(counts))
                      for code, counts in self._counts.items())]:
                names = itertools.chain(
                    [name], (f'{name}_{each}' for each in itertools.count(2)))
                free = next(each for each in names if tracefile.same_code(
                    modules.get(each, sources), sources))
                _merge(modules.setdefault(free, {}), sources)
        return modules

    def totals(self) -> dict[str, Totals]:
        return {name: report.totals(sources)
                for name, sources in self.modules().items()}

    def summary(self) -> str:
        return report.summary(self.totals())

    def write(self, path: Path | str) -> None:
        """In lcov's format."""
        outputs.replace(Path(path),
                        os.fsencode(tracefile.text(self.modules())))

    def html(self, folder: Path | str) -> list[str]:
        """Run genhtml.  If this returns any source files, it could not read
        them, and the report has only figures."""
        return report.html(self.modules(), Path(folder))
