# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the self-test's cases, each in guests of its own, and judge them."""

import dataclasses
import enum
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..cluster import Cluster
from ..config import Config
from ..errors import Error, Status
from ..guest import Guest
from ..pool import Pool
from .case import Case, Run
from .subject import Skip, Subject
from .suites import SUITES

# A driver that complains without end is quoted only this far.
_MAX_DRIVER_ERRORS = 20


class Outcome(enum.StrEnum):
    """The values are those of docs/selftest.rst, the worst first."""

    FAILED = 'failed'
    KNOWN = 'known'
    FIXED = 'fixed'
    SKIPPED = 'skipped'
    PASSED = 'passed'


@dataclasses.dataclass(frozen=True)
class Result:
    case: Case
    outcome: Outcome
    # A line that says why, or names the defects
    detail: str = ''
    # What went wrong, in full
    reports: Sequence[str] = ()
    defects: Sequence[str] = ()
    seconds: float = 0


def judge(case: Case, subject: Subject, reports: Sequence[str]) -> Result:
    """A case has failed unless a known defect explains each of its reports."""
    defects = [*case.defects, *SUITES[subject.card].defects]
    if new := [report for report in reports
               if not any(defect.explains(report) for defect in defects)]:
        return Result(case, Outcome.FAILED, new[0].partition('\n')[0],
                      [*new, *(each for each in reports if each not in new)])
    seen = list(dict.fromkeys(defect.name for defect in defects
                              if any(map(defect.explains, reports))))
    gone = [defect.name for defect in case.defects if defect.certain(subject)]
    # One of the case's own defects may have ended it before the others.
    if gone and not any(defect.name in seen for defect in case.defects):
        return Result(case, Outcome.FIXED, ', '.join(gone), reports, gone)
    if seen:
        return Result(case, Outcome.KNOWN, ', '.join(seen), reports, seen)
    return Result(case, Outcome.PASSED)


def _driver_errors(case: Case, subject: Subject,
                   cluster: Cluster) -> list[str]:
    suite = SUITES[subject.card]
    expected = [suite.harmless_errors, *filter(None, [case.driver_errors]),
                *cluster.subnet.config.allow]
    return [line for guest in cluster.guests
            for line in re.findall(suite.errors, guest.console)
            if not any(re.search(pattern, line) for pattern in expected)
            ][:_MAX_DRIVER_ERRORS]


def _unload(run: Run) -> None:
    driver = run.subject.module

    def unload(node: int) -> Callable[[], str]:
        return lambda: run.sh(f'! grep -q "^{driver} " /proc/modules || '
                              f'rmmod {driver}', node)

    run.cluster.parallel(*map(unload, range(1, len(run.guests) + 1)))
    for guest in run.guests if run.subject.card.has_resources else ():
        guest.check_leaks()


class SelfTest:
    """With `out`, each case has a folder there for its consoles and logs."""

    def __init__(self, subject: Subject, out: Path | None = None) -> None:
        self._subject, self._out = subject, out
        self._pool = Pool()

    def check_boot(self) -> None:
        """Raise if the kernel cannot boot even without the driver.

        Otherwise a mistake in the options would fail every case.
        """
        with Guest(dataclasses.replace(self._subject.config,
                                       load_modules=False)):
            pass

    def _config(self, case: Case) -> Config:
        base = self._subject.config
        fields = dict(case.config(self._subject) if callable(case.config)
                      else case.config)
        for name, value in fields.items():
            given = getattr(base, name)
            if name == 'files':
                fields[name] = {**given, **value}
            elif name == 'memory':
                fields[name] = max(given, value)
            elif name != 'adapters' and isinstance(given, (list, tuple)):
                fields[name] = [*given, *value]
        if self._out:
            fields['out'] = self._out / case.name
        return dataclasses.replace(base, **fields)

    def _observe(self, case: Case) -> tuple[list[str], str]:
        """Run a case; return what went wrong, a text each, and Run.detail."""
        cluster = Cluster(self._config(case), case.nodes, ipoib=case.ipoib,
                          group=self._pool.group())
        error, detail = None, ''
        failures: list[str] = []
        try:
            cluster.start()
            run = Run(self._subject, cluster, case.timeout)
            failures = run.failures
            for guest in run.guests:
                run.check(not guest.warnings, '\n'.join(guest.warnings))
            case.run(run)
            detail = run.detail
            if case.unload:
                _unload(run)
        except Error as caught:
            error = caught
            # A kernel that is stuck would hold up an orderly end.
            if error.status in (Status.HANG, Status.TIMEOUT):
                for node in cluster.nodes:
                    node.close(kill=True)
        finally:
            cluster.close()
        self._pool.check()
        if cluster.output_failures:
            raise Error(Status.OUTPUT, '\n'.join(cluster.output_failures))
        error = error or cluster.late_failure
        # After a panic, the other reports add nothing to the panic's own.
        if error and error.status == Status.PANIC:
            return [str(error)], ''
        return [*failures, *([str(error)] if error else []),
                *(f'{finding.kind}: {finding.text}'
                  for finding in cluster.findings()),
                *_driver_errors(case, self._subject, cluster)], detail

    def attempt(self, case: Case) -> Result:
        start = time.monotonic()
        try:
            reports, detail = self._observe(case)
            result = judge(case, self._subject, reports)
            result = dataclasses.replace(result, detail='; '.join(
                filter(None, [result.detail, detail])))
        except Skip as skip:
            result = Result(case, Outcome.SKIPPED, str(skip))
        except Error as error:
            self._pool.check()
            if error.status == Status.OUTPUT:
                raise
            result = judge(case, self._subject, [str(error)])
        return dataclasses.replace(result, seconds=time.monotonic() - start)

    def run(self, cases: Sequence[Case], jobs: int,
            on_result: Callable[[Result], object]) -> None:
        self._pool.run(self.attempt,
                       sorted(cases, key=lambda case: -case.seconds), jobs,
                       on_result)
