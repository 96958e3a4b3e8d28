# SPDX-License-Identifier: GPL-2.0-or-later
"""The sweep: its logic with no guest, on the toy driver, and on a real one."""

import json
import re
import shlex
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from ehca import Error, Status
from ehca.sweep.outcome import Evidence, Outcome
from ehca.sweep.report import Report
from ehca.sweep.runner import Target, Trial, event_trigger
from ehca.trials.sites import Occasions, Site
from kernels import contains
from packages import has_debug_information
from planted import BUGGY, CLEAN, WORKLOADS
from support import (EHCA_RUN, assert_refused, descendants, eventually,
                     is_alive, launch, named)

OOPS = ('Unable to handle kernel paging request\n'
        'NIP [d0] .ehca_remove+0x18/0x90 [ib_ehca]\nWARNING: at a.c:1\n')


def site(function):
    return Site('hcall', ('H_QUERY_PORT',), (f'{function}+0x4',))


def test_events_come_after_the_last_qp_is_set_up():
    point = event_trigger(Occasions(
        {'kind': 'on', 'context': f'on={call}', 'site': stack, 'times': times}
        for call, stack, times in [
            ('H_MODIFY_QP', 'm+0x4', [1, 4]),
            ('H_QUERY_PORT', 'a+0x4', [2, 5]),
            ('H_MODIFY_QP', 'm+0x4 < ehca_remove+0x8', [7]),
            ('H_FREE_RESOURCE', 'f+0x4 < ehca_remove+0x8', [8])]))
    assert (point.aim, point.time) == ('at=a+0x4,nth=2', 5)


class TestVerdicts:
    @pytest.mark.parametrize('evidence, outcome, detail', named({
        'own_error': ({'console': 'ehca: EHCA_ERR: failed'}, 'clean', ''),
        'resources': ({'leaks': '1 mr'}, 'leak', 'left: 1 mr'),
        'rule_of_leak': ({'log': 'x: ehca0: in-use: y'}, 'leak', 'in-use: y'),
        'other_rule': ({'log': 'ehca0: bad-key: y', 'leaks': '1 mr'},
                       'warning', 'bad-key: y'),
        'kernel': ({'console': '[1.0] Badness in f at a.c:1'}, 'warning',
                   'Badness in f at a.c:1'),
        'stuck': ({'still_loaded': True}, 'warning',
                  'the driver cannot be unloaded'),
        'hang': ({'failure': Error(Status.TIMEOUT, 'late; console')}, 'hang',
                 'late'),
        'oops': ({'failure': Error(Status.PANIC, ''), 'console': OOPS}, 'oops',
                 'Unable to handle kernel paging request in ehca_remove+0x18 '
                 '[ib_ehca]'),
    }))
    def test_verdict(self, evidence, outcome, detail):
        assert Evidence(**evidence).verdict() == (outcome, detail)

    def test_findings_of_the_baseline_do_not_count(self):
        def outcome(line, leaks):
            return Evidence(console=f'WARNING: CPU: 0 PID: 31 at a.c:{line}',
                            leaks=leaks).verdict(usual)[0]
        usual = Evidence(console='WARNING: CPU: 1 PID: 9 at a.c:12',
                         leaks='1 mr')
        assert ([outcome(12, '1 mr'), outcome(12, '2 mr'), outcome(13, '1 mr')]
                == ['clean', 'leak', 'warning'])


REPORT = Report([
    Trial(target=Target('a <&> b', 'f', site('a')), outcome=outcome,
          reproducer='run --fault <f>',
          detail='\x1b"bad"' * outcome.is_finding)
    for outcome in Outcome], 3)


class TestReports:
    def test_junit(self):
        suite = ElementTree.fromstring(REPORT.junit())
        assert ([suite.get(name) for name in ('tests', 'failures', 'skipped')]
                == ['6', '4', '1'])
        assert suite.find('*/failure').text == 'run --fault <f>'

    def test_sweep_that_has_ended_early(self):
        report = Report([Trial(
            target=Target('a', 'f', site('a')), reproducer='r', detail='x',
            outcome=Outcome.OOPS,
            report=['GPR00: 0', '[1] [2] .die+0x4/0x8 at a.c:1',
                    '  g (inlined) at g.h:2',
                    '[1] [2] .f+0x4/0x8 [m] at f.c:3'])],
            1, untried=2)
        assert ElementTree.fromstring(report.junit()).get('errors') == '1'
        assert ('  the oops:\n    g (inlined) at g.h:2\n'
                '    f+0x4/0x8 [m] at f.c:3\n' in report.table())

    def test_table(self):
        table = REPORT.table()
        assert table.count('--fault') == 4
        assert ('6 faults in 3 s: 1 oops, 1 hang, 1 warning, 1 leak, '
                '1 clean, 1 not-fired\n' in table)


def trials(folder, *args, status):
    launch('sweep', *args, '--json', folder / 'j', status=status)
    return json.loads((folder / 'j').read_text())['trials']


def outcomes(rows):
    return {row['name']: row['outcome'] for row in rows}


class TestToyDriver:
    def test_every_fault_fires_and_the_clean_driver_survives(self, folder):
        rows = trials(folder, '-k', CLEAN, '-e', WORKLOADS, '--allocations',
                      '--allow', 'illegal-transition', status=0)
        assert set(outcomes(rows).values()) == {'clean'}
        assert {row['fault'].partition('=')[0] for row in rows} == {
            'hcall', 'alloc', 'event'}

    def test_findings_and_their_reproducers(self, folder):
        oops, leak = trials(
            folder, '-k', BUGGY, '-e', WORKLOADS, '--allocations', '--only',
            '^kmalloc at toy_create_counters', '--only', 'H_QUERY_MR',
            status=1)
        assert [(each['outcome'], each['repeated']) for each in (oops, leak)
                ] == [('oops', True), ('leak', True)]
        assert leak['detail'].startswith('memory: 1 from __kmalloc in toy_ver')
        for each, status in (oops, Status.PANIC), (leak, Status.LEAK):
            program, *args = shlex.split(each['reproducer'])
            launch(*args, program=program, status=status)

    def test_boots_give_what_snapshots_give(self, folder):
        args = ['-k', BUGGY, '-e', 'toy-register', '--only', 'toy_register']
        forked, booted = (
            outcomes(trials(folder, *args, *more, status=1))
            for more in ([], ['--no-snapshots']))
        assert forked == booted and set(forked.values()) == {'clean', 'leak'}

    def test_hang(self, folder):
        row, = trials(folder, '-k', BUGGY, '-e', 'toy-send', '--only',
                      'H_QUERY_PORT.*toy_send', status=1)
        assert row['outcome'] == 'hang'
        assert any('toy_query_port' in line for line in row['report'])

    def test_qemu_that_cannot_be_forked(self):
        result = launch('sweep', '-k', CLEAN, '--only', 'event port-changed',
                        '--', '-object', 'iothread,id=thread')
        assert b'each trial boots' in result.stderr

    @pytest.mark.parametrize('way', [[], ['--no-snapshots']])
    def test_workload_must_pass_with_no_fault(self, way):
        assert_refused(Status.WORKLOAD, 'with no fault', 'sweep', '-k', CLEAN,
                       '-e', 'false', *way)

    def test_timeout_holds_for_the_run_with_no_fault(self):
        assert_refused(Status.TIMEOUT, 'with no fault', 'sweep', '-k', CLEAN,
                       '-e', 'sleep 3', '--timeout', '2')

    def test_bad_status(self):
        assert_refused(Status.USAGE, 'one of: H_SUCCESS', 'sweep', '-k', CLEAN,
                       '--status', 'broken')


def test_allocations_of_the_stock_infinipath_driver(folder):
    rows = trials(folder, '--card', 'ipath', '--allocations', '--only',
                  r'at qib_create_ctxts\+', '--only', r'at rvt_driver_cq_init',
                  status=1)
    assert [(row['outcome'], row['repeated']) for row in rows
            if 'qib_create_ctxts' in row['name']] == [('leak', True)]


class TestGuests:
    @pytest.fixture
    def sweep(self, newest_kernel):
        return ['sweep', '-k', newest_kernel]

    def test_a_leak_and_its_reproducer(self, folder, sweep, newest_kernel):
        # ehca_dereg_mr keeps the region in its cache, which an old SLAB
        # reports at the unload.  A warning comes before a leak.
        outcome = ('warning' if contains(newest_kernel, b't free all objects')
                   else 'leak')
        launch(*sweep, '-e', 'echo "it\'s"', '--json', folder / 'j',
               '--only', r'free.* at ehca_dereg_mr\S+ < ehca_dereg_int',
               '--only', r'free.* at ehca_destroy_eq',
               '--only', 'event port-changed', status=1)
        *leaks, event = json.loads((folder / 'j').read_text())['trials']
        assert [(leak['outcome'], leak['repeated']) for leak in leaks] == [
            (outcome, True), ('leak', True), ('leak', True)]
        assert event['outcome'] == 'clean'
        for leak in leaks:
            result = launch('-c', leak['reproducer'], program='sh',
                            status=Status.LEAK)
            assert result.stdout == b"it's\n"
            assert leak['detail'] in result.stderr.decode()

    def test_report_that_cannot_be_written(self, folder, sweep, newest_kernel):
        result = launch(*sweep, '--json', '/dev/full', '--junit', folder / 'x',
                        '--only', r'free.* at ehca_destroy_eq', '--only',
                        'event port-changed', status=Status.OUTPUT)
        assert b'cannot write /dev/full: No space' in result.stderr
        assert ElementTree.parse(folder / 'x').find('*/failure') is not None
        assert b'leak: H_FREE_RESOURCE' in result.stdout
        if has_debug_information(newest_kernel):
            assert re.search(rb'the call that failed:\n +ehca_destroy_eq\S+ '
                             rb'\S+ at \S*ehca_eq.c:\d+\n', result.stdout)

    def test_interrupt_keeps_the_finished_trials(self, folder, sweep, cleanup):
        with subprocess.Popen(
                ['env', '--default-signal=INT', EHCA_RUN, *sweep, '-j1',
                 '--only', 'event .*port', '--json', folder / 'j'],
                stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            cleanup.callback(run.kill)
            assert any(line.startswith(b'[#') for line in run.stderr)
            for _ in range(3):
                run.send_signal(signal.SIGINT)
            assert (b'not tried' in run.stdout.read(), run.wait()) == (True,
                                                                       130)
        report = json.loads((folder / 'j').read_text())
        assert report['trials'] and report['untried']

    def test_two_nodes(self, folder, newest_kernel):
        rows = trials(
            folder, '-k', newest_kernel, '--nodes', '2', '--beside', '2',
            'tcp-stream receive 5001', '--exec',
            'tcp-stream send 10.77.0.2 5001 100000', '--only', 'H_ATTACH_MCQP',
            status=0)
        assert set(outcomes(rows).values()) == {'clean'}

    def test_interrupt_leaves_nothing(self, folder, sweep, cleanup):
        with subprocess.Popen(
                ['env', '--default-signal=INT', EHCA_RUN, *sweep, '-j2',
                 '--json', folder / 'j'], stderr=subprocess.PIPE) as run:
            cleanup.callback(run.kill)
            assert b'trying' in run.stderr.readline()
            # One QEMU holds the snapshot, and each of the two jobs has one.
            eventually(lambda: len(descendants(run.pid)) >= 3, True)
            guests = descendants(run.pid)
            run.send_signal(signal.SIGINT)
            assert run.wait(30) == 130
        eventually(lambda: list(filter(is_alive, guests)), [])
        assert {path.name for path in folder.iterdir()} <= {'j'}
