# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run selftest: its verdicts and reports, and a run on each kernel."""

import json
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from ehca import Config, Status
from ehca.selftest import known
from ehca.selftest.case import Case, Defect
from ehca.selftest.cases import all_cases
from ehca.selftest.report import Report
from ehca.selftest.runner import SelfTest
from ehca.selftest.subject import Subject
from kernels import cross_tool, driver_version
from manual import defects, section
from support import EHCA_RUN, STANDIN, assert_refused, launch, named

MODULE = r'''
__attribute__((section(".modinfo"), used)) static const char info[] =
    "vermagic=4.0.0-standin SMP\0version=0029";
int ehca_probe(void) { return 0; }
'''
CERTAIN = Defect('Old bug', 'BUG: old', certain=lambda _: True)
RARE = Defect('Rare bug', 'BUG: rare')


@pytest.fixture(scope='module')
def standin(tmp_path_factory):
    """The stand-in for Linux, with a driver that it does not load."""
    folder = tmp_path_factory.mktemp('standin')
    launch('-mbig-endian', '-g', '-xc', '-c', '-', '-o', folder / 'ib_ehca.ko',
           program=cross_tool('gcc'), input=MODULE.encode())
    return shutil.copy(STANDIN, folder / 'vmlinux')


def attempt(standin, folder, command, **fields):
    return SelfTest(Subject(Config(kernel=standin), folder)).attempt(Case(
        name='a/b', summary='', run=command if callable(command)
        else lambda run: run.sh(command), **fields))


def unfired(run):
    with run.fault('irq=lost'):
        pass


@pytest.mark.parametrize('command, fields, outcome, detail', named({
    'clean': ('echo x;', {}, 'passed', '^$'),
    'bad_status': ('exit 3;', {}, 'failed', 'status 3'),
    'warning': ('say BUG: new\n;', {}, 'failed', 'BUG: new'),
    'broken_rule': ('mistake;', {}, 'failed', 'broken rule'),
    'driver_error': ('say EHCA_ERR:f no\n;', {}, 'failed', 'EHCA_ERR'),
    'expected_error': ('say EHCA_ERR:f no\n;', {'driver_errors': 'f no'},
                       'passed', '^$'),
    'timeout': ('wait;', {'timeout': 1}, 'failed', 'did not end'),
    'unfired_fault': (unfired, {}, 'failed', 'irq=lost did not fire'),
    'known': ('say BUG: old\n;', {'defects': [CERTAIN]}, 'known', 'Old bug'),
    'fixed': ('echo x;', {'defects': [CERTAIN]}, 'fixed', 'Old bug'),
    'lucky': ('echo x;', {'defects': [RARE]}, 'passed', '^$'),
    'new_beside_known': ('say BUG: old\n;mistake;', {'defects': [CERTAIN]},
                         'failed', 'broken rule'),
    'in_the_second_node': (lambda run: run.sh('mistake;', 2), {'nodes': 2},
                           'failed', 'broken rule'),
    'skipped': (lambda run: run.subject.need_modules('rds'), {}, 'skipped',
                'no rds.ko'),
}))
def test_outcomes(standin, folder, command, fields, outcome, detail):
    result = attempt(standin, folder, command, **fields)
    assert result.outcome == outcome, result.reports
    assert re.search(detail, result.detail)


def test_a_known_defect_is_shown_in_every_report(standin, folder):
    report = Report(
        results=[attempt(standin, folder, 'say BUG: old <&\x1b\n;',
                         defects=[CERTAIN])],
        seconds=1, kernel='4', before=['x'], coverage={})
    assert re.search(r'a/b +known .*Old bug', report.table())
    assert json.loads(report.json())['cases'][0]['defects'] == ['Old bug']
    suite = ElementTree.fromstring(report.junit())
    assert suite.find('.//skipped').get('message') == 'known: Old bug'
    assert 'BUG: old <&' in suite.find('.//system-out').text


def test_a_failure_and_its_reports(standin, folder):
    """The stand-in answers no MAD."""
    result = launch('selftest', 'probe/re*', '-k', standin, '--skip',
                    'probe/reboot', 'kernel/windows', '--json', 'a.json',
                    '--junit', 'a.xml', '--coverage', 'a.info', '--out', 'out',
                    cwd=folder, status=1)
    table = result.stdout.decode()
    assert re.search(r'probe/reload +failed .*not answered', table)
    assert 'coverage of ib_ehca: 0 of 1 functions' in table
    assert '2/2' in result.stderr.decode()
    report = json.loads((folder / 'a.json').read_text())
    assert report['counts'] == {'failed': 1, 'known': 0, 'fixed': 0,
                                'skipped': 1, 'passed': 0}
    assert report['coverage']['ib_ehca']['functions'] == 1
    failure = ElementTree.parse(folder / 'a.xml').find('.//failure')
    assert failure.text == report['cases'][1]['reproducer']
    again = launch(*shlex.split(failure.text)[1:], status=1)
    assert b'\n1 case on Linux 4.0.0-standin' in again.stdout
    assert 'FNDA:0,ehca_probe' in (folder / 'a.info').read_text()
    assert (folder / 'out/probe/reload/console.log').exists()


def test_cases_are_listed_and_chosen():
    def names(*args):
        return [line.split()[0] for line in launch(
            'selftest', '--list', *args).stdout.decode().splitlines()]

    assert names() == [case.name for case in all_cases()]
    assert len(set(names())) == len(names())
    assert names('sysfs', '--skip', '*/ports') == [
        'sysfs/adapter', 'sysfs/debug-level', 'sysfs/counters']


@pytest.mark.parametrize('status, cause, args', named({
    'typo': (Status.USAGE, "did you mean 'probe/reload'", ['probe/relaod']),
    'nothing_left': (Status.USAGE, 'leaves no case', ['--skip', '*']),
    'no_folder': (Status.USAGE, 'No such file', ['--json', '/no/a']),
    'no_module': (Status.USAGE, 'no such module', ['--cover', 'typo']),
    'bad_qemu_option': (Status.QEMU, 'QEMU exited', ['--', '-typo']),
}))
def test_refusals(standin, status, cause, args):
    assert_refused(status, cause, 'selftest', '-k', standin, *args)


def test_a_built_in_driver_is_refused():
    assert_refused(Status.USAGE, 'as a module', 'selftest', '-k', STANDIN)


def test_the_manual_has_each_group_and_each_defect():
    cases, groups = all_cases(), section('selftest', "The eHCA's cases")
    assert {group for group in (case.name.split('/')[0] for case in cases)
            if f'``{group}``' not in groups} == set()
    assert {defect.name for each in
            [known.DEFECTS, *(case.defects for case in cases)]
            for defect in each} - defects().keys() == set()


def test_a_real_driver(kernel, folder):
    if driver_version(kernel) < 27:
        pytest.skip("the self-test does not know all of this driver's defects")
    subprocess.run([EHCA_RUN, 'selftest', '-k', kernel, '--json',
                    folder / 'a.json'], check=False)
    report = json.loads((folder / 'a.json').read_text())
    assert {case['name']: case['reports'] for case in report['cases']
            if case['outcome'] == 'failed'} == {}
    assert report['untried'] == 0 and report['counts']['passed']
