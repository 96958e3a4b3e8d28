# SPDX-License-Identifier: GPL-2.0-or-later
"""The sweep: its logic with no guest, and a few call sites with one."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ehca import Config, Error, Status
from ehca.sweep.outcome import Evidence, Outcome
from ehca.sweep.report import Report
from ehca.sweep.runner import Sweep, Target, Trial
from ehca.sweep.sites import Site, Trace
from packages import has_debug_information
from support import EHCA_RUN, assert_refused, eventually, launch, named

HIT = "ehca_fault ehca0: fault 1 'x', hit 1\n"
OOPS = ('Unable to handle kernel paging request\n'
        'NIP [d0] .ehca_remove+0x18/0x90 [ib_ehca]\nWARNING: at a.c:1\n')


def calls(functions, name='H_QUERY_PORT'):
    return ''.join(f'ehca_hcall_stack ehca0: {name} at {function}+0x4\n'
                   for function in functions)


def site(function):
    return Site('H_QUERY_PORT', (f'{function}+0x4',))


class TestSites:
    def test_what_was_interrupted_is_no_part_of_a_site(self):
        trace = Trace(calls(['a+0x4 < __do_softirq+0x8 < idle',
                             'a+0x4 < __do_softirq+0x8 < read',
                             'a+0x4 < 0x1000 < x', 'a+0x4 < b']))
        assert ([each.stack for each in trace.sites]
                == [('a+0x4',), ('a+0x4', 'b+0x4')])

    def test_nth_counts_one_name_on_one_adapter(self):
        trace = Trace(calls('a') + calls('a', 'H_QUERY_HCA')
                      + calls('a').replace('ehca0', 'ehca1') + calls('bbbab'))
        assert [trace.nth(site(each)) for each in 'abc'] == [1, 3, None]

    def test_events_come_after_the_last_qp_is_set_up(self):
        trace = Trace(2 * (calls('m', 'H_MODIFY_QP') + calls('ab')))
        assert trace.event_trigger().nth == 3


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


def attempt(*runs):
    faults, runs = [], list(runs)
    sweep = Sweep(Config(), status='S')
    sweep.observe = lambda fault: faults.append(fault) or runs.pop(0)
    trial = sweep.attempt(Target('b', 'nth=2', site('b')))
    assert runs == []
    return trial, faults


class TestTargeting:
    """The target is call site b, which was the second call with no fault."""

    def test_follows_a_site_that_has_moved_and_repeats_a_finding(self):
        hit = Evidence(log=calls('axb') + HIT, leaks='1 mr')
        trial, faults = attempt(
            Evidence(log=calls('ax') + HIT + calls('b')), hit, hit)
        assert faults[1:] == 2 * ['hcall=H_QUERY_PORT,nth=3,status=S']
        assert (trial.fault, trial.outcome, trial.other_site,
                trial.repeated) == (faults[1], 'leak', None, True)

    def test_says_which_site_the_fault_hit(self):
        trial, _ = attempt(*3 * [Evidence(log=calls('ax') + HIT)])
        assert trial.other_site == site('x')

    def test_never_fired_is_not_clean(self):
        trial, _ = attempt(*3 * [Evidence(log=calls('a'))])
        assert trial.outcome == 'not-fired'

    def test_finding_that_does_not_repeat(self):
        log = calls('ab') + HIT
        trial, _ = attempt(Evidence(log=log, leaks='1 mr'), Evidence(log=log))
        assert (trial.outcome, trial.repeated) == ('leak', False)


REPORT = Report([
    Trial(target=Target('a <&> b', 'f', site('a')), fault='f=1,g',
          outcome=outcome, detail='\x1b"bad"' * outcome.is_finding)
    for outcome in Outcome], 3, ['run', "it's"], ['-e', 'a; b'])


class TestReports:
    def test_junit(self):
        suite = ElementTree.fromstring(REPORT.junit())
        assert ([suite.get(name) for name in ('tests', 'failures', 'skipped')]
                == ['6', '4', '1'])
        assert (shlex.split(suite.find('*/failure').text)
                == ['run', "it's", '--fault', 'f=1,g', '-e', 'a; b'])

    def test_sweep_that_has_ended_early(self):
        report = Report([Trial(
            target=Target('a', 'f', site('a')), fault='f', detail='x',
            outcome=Outcome.OOPS,
            report=['GPR00: 0', '[1] [2] .die+0x4/0x8 at a.c:1',
                    '  g (inlined) at g.h:2',
                    '[1] [2] .f+0x4/0x8 [m] at f.c:3'])],
            1, [], untried=2)
        assert ElementTree.fromstring(report.junit()).get('errors') == '1'
        assert ('  the oops:\n    g (inlined) at g.h:2\n'
                '    f+0x4/0x8 [m] at f.c:3\n' in report.table())

    def test_table(self):
        table = REPORT.table()
        assert table.count('--fault') == 4
        assert ('6 faults in 3 s: 1 oops, 1 hang, 1 warning, 1 leak, '
                '1 clean, 1 not-fired\n' in table)


class TestGuests:
    @pytest.fixture
    def sweep(self, newest_kernel):
        return ['sweep', '-k', newest_kernel]

    def test_a_leak_and_its_reproducer(self, folder, sweep):
        launch(*sweep, '-e', 'echo "it\'s"', '--json', folder / 'j',
               '--only', r'free.* at ehca_dereg_mr\S+ < ehca_dereg_int',
               '--only', 'event port-changed', status=1)
        leak, event = json.loads((folder / 'j').read_text())['trials']
        assert ([leak['outcome'], leak['repeated'], event['outcome']]
                == ['leak', True, 'clean'])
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

    def test_workload_must_pass_with_no_fault(self, sweep):
        assert_refused(Status.WORKLOAD, 'with no fault', *sweep, '-e', 'false')

    def test_bad_status(self, sweep):
        assert_refused(Status.USAGE, 'one of: H_SUCCESS', *sweep,
                       '--status', 'broken')

    def test_interrupt_leaves_nothing(self, folder, sweep, cleanup):
        def children():
            return [child for task in Path(f'/proc/{run.pid}/task').iterdir()
                    for child in (task / 'children').read_text().split()]
        with subprocess.Popen(
                ['env', '--default-signal=INT', EHCA_RUN, *sweep, '-j2',
                 '--json', folder / 'j'], stderr=subprocess.PIPE) as run:
            cleanup.callback(run.kill)
            assert b'trying' in run.stderr.readline()
            eventually(lambda: len(children()), 2)
            guests = children()
            run.send_signal(signal.SIGINT)
            assert run.wait(30) == 130
        assert [pid for pid in guests if Path(f'/proc/{pid}').exists()] == []
        assert list(folder.iterdir()) == []
