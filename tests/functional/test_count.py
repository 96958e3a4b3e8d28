# SPDX-License-Identifier: GPL-2.0-or-later
"""The last line of make check, from reports in the form of Meson's."""

import sys

import pytest

from support import CHECKOUT, launch

CASE = '<testcase name="1 a" classname="p.p:plain / unit">{}</testcase>'
PASSED, SKIPPED, FAILED = map(CASE.format, ['', '<skipped/>', '<failure/>'])
EMPTY_PROGRAM = ('<testcase name="p:plain / qtest" classname="p"><skipped/>'
                 '<system-out>1..0</system-out></testcase>')


@pytest.mark.parametrize('case, status, line, errors', [
    (SKIPPED, 0, '1 passed, 0 failed, 1 skipped', ''),
    (FAILED, 1, '1 passed, 1 failed, 0 skipped', ''),
    (EMPTY_PROGRAM, 1, '1 passed, 1 failed, 0 skipped',
     'error: p:plain / qtest ran no test\n'),
], ids=['skipped', 'failed', 'empty-program'])
def test_count(folder, case, status, line, errors):
    (folder / 'report').write_text(f'<testsuite>{PASSED}{case}</testsuite>')
    result = launch(CHECKOUT / 'scripts/count_tests.py', '0',
                    folder / 'report', program=sys.executable, status=status)
    assert result.stdout.decode() == f'{line}\n'
    assert result.stderr.decode() == errors
