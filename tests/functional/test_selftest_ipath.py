# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run selftest --card ipath: a part of it, on Debian's kernel."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from ehca import Status
from ehca.hardware import IPATH
from ehca.selftest.suites import SUITES
from manual import defects, section
from support import EHCA_RUN, assert_refused, launch, named

CASES = SUITES[IPATH].cases()
# A case or two of each group, with the outcome on Linux 6.12
CHOSEN = {
    'agents/diagnostics': 'passed', 'faults/fatal': 'passed',
    'faults/receive': 'passed', 'files/eeprom': 'passed',
    'ipoib/connected': 'passed', 'links/loopback': 'passed',
    'parameters/krcvqs': 'passed', 'probe/root-bus': 'known',
    'verbs/errors': 'known', 'verbs/loss': 'passed',
    'verbs/operations': 'passed',
}


@pytest.fixture(scope='module')
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp('selftest')
    subprocess.run([EHCA_RUN, 'selftest', '--card', 'ipath', *CHOSEN, '--json',
                    'a.json', '--junit', 'a.xml', '--coverage', 'a.info'],
                   cwd=folder, check=False)
    return folder


@pytest.fixture(scope='module')
def report(results):
    return json.loads((results / 'a.json').read_text())


@pytest.mark.parametrize('name', CHOSEN)
def test_case(report, name):
    case, = (each for each in report['cases'] if each['name'] == name)
    assert case['outcome'] == CHOSEN[name], '\n'.join(case['reports'])
    assert f'selftest --card ipath {name}' in case['reproducer']


def test_the_reports(results, report):
    total = report['coverage']['ib_qib']
    assert total['functions_entered'] > 170
    assert total['bytes_run'] > total['bytes'] / 5
    assert 'FNDA:0,qib_init_iba7322_funcs' in (results / 'a.info').read_text()
    assert len(ElementTree.parse(results / 'a.xml').findall(
        './/testcase')) == len(CHOSEN)


@pytest.mark.parametrize('line, is_error', named({
    'qib': ('ib_qib 0000:01:00.0: qib0: [PCIe Poisoned TLP] hardware', True),
    'in_probe': ('ib_qib 0000:01:00.0: : Failed reading GUID', True),
    'ipath': ('ib_ipath 0000:01:01.0: infinipath0: Fatal Hardware', True),
    'a_note': ('ib_qib 0000:01:00.0: IB0:1 got a lid: 0x2', False),
}))
def test_the_drivers_errors(line, is_error):
    assert bool(re.search(SUITES[IPATH].errors, f'[ 1.0] {line}')) == is_error


def test_cases_are_listed():
    names = [line.split()[0] for line in launch(
        'selftest', '--card', 'ipath', '--list').stdout.decode().splitlines()]
    assert names == [case.name for case in CASES]
    assert len(set(names)) == len(names)


def test_a_case_of_the_other_card_is_refused():
    assert_refused(Status.USAGE, 'no case matches', 'selftest', '--card',
                   'ipath', 'kernel/windows')


def test_the_manual_has_each_group_and_each_defect():
    page = section('selftest', "The InfiniPath's cases")
    assert {group for group in (case.name.split('/')[0] for case in CASES)
            if f'``{group}``' not in page} == set()
    assert {defect.name for case in CASES
            for defect in case.defects} - defects().keys() == set()
