# SPDX-License-Identifier: GPL-2.0-or-later
"""Run pytest with these arguments, and print one line of TAP for each test.

Meson reads the TAP from standard output.  pytest's own report, and whatever
the tests print, goes to standard error.
"""

import os
import sys

import pytest


def verdict(reports):
    """The status and directive for a test's setup, call and teardown."""
    if any(report.failed for report in reports):
        return 'not ok', ''
    for report in reports:
        if hasattr(report, 'wasxfail'):
            return 'not ok', f'# TODO {report.wasxfail}'
        if report.skipped:
            _file, _line, reason = report.longrepr
            return 'ok', f"# SKIP {reason.removeprefix('Skipped: ')}"
    return 'ok', ''


class Tap:
    """A pytest plugin.  The plan comes first, so Meson notices a crash."""

    def __init__(self, stream):
        self.stream = stream
        self.uncollected = []
        self.reports = []
        self.count = 0

    def write(self, line):
        print(' '.join(line.split()), file=self.stream, flush=True)

    def write_test(self, name, reports):
        self.count += 1
        status, directive = verdict(reports)
        name = name.replace('#', '')
        self.write(f'{status} {self.count} {name} {directive}')

    def pytest_collectreport(self, report):
        if not report.passed:
            self.uncollected.append(report)

    def pytest_collection_finish(self, session):
        self.write(f'1..{len(self.uncollected) + len(session.items)}')
        for report in self.uncollected:
            self.write_test(report.nodeid, [report])

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)
        if report.when == 'teardown':
            self.write_test(report.nodeid, self.reports)
            self.reports = []


def main():
    with os.fdopen(os.dup(sys.stdout.fileno()), 'w') as stream:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        return pytest.main(
            ['--capture=no', '--tb=short', '-vv', *sys.argv[1:]],
            plugins=[Tap(stream)])


if __name__ == '__main__':
    sys.exit(main())
