# SPDX-License-Identifier: GPL-2.0-or-later
"""Snapshots by fork, and faults that aim at a site by its stack."""

import contextlib
import json

import pytest

from ehca import Config, Error, Guest, Status, paths
from ehca.hardware import PSERIES
from ehca.launch import LinuxLaunch
from ehca.trials.sites import Occasions
from ehca.trials.snapshot import Clock, Snapshot
from ehca.trials.workload import Ending, Fault, Refused, Workload, launch_of
from planted import BUGGY, CLEAN, LIFE_CYCLE
from support import assert_refused, launch, named

FOREVER = Clock(1 << 62, 1 << 62)


def occasions(*rows, exact=True):
    return Occasions([{'kind': 'hcall', 'context': 'type=qp,on=H_QUERY_QP',
                       'site': stack, 'times': times}
                      for stack, times in rows], exact)


def aims(found):
    return [found.first(site).aim for site in found.sites]


class TestAims:
    def test_what_was_interrupted_is_no_part_of_a_site(self):
        found = occasions(('a+0x4 < __do_softirq+0x8 < idle+0x4', [1]),
                          ('a+0x4 < __do_softirq+0x8 < read+0x4', [2]),
                          ('a+0x4 < 0x1000 < x+0x4', [3]),
                          ('a+0x4 < b+0x4', [4]))
        assert ([each.stack for each in found.sites]
                == [('a+0x4',), ('a+0x4', 'b+0x4')])
        assert found.times(found.sites[0]) == [1, 2, 3]

    def test_only_the_frames_that_tell_sites_apart_are_named(self):
        assert aims(occasions(
            ('hipz_q+0x4 < a+0x4 [m] < b+0x4 < c+0x4 < d+0x4', [1]),
            ('hipz_q+0x4 < a+0x4 [m] < b+0x4 < c+0x8 < d+0x4', [2]),
            ('hipz_q+0x4 < e+0x4 [m] < b+0x4', [3]))) == [
                'at=a+0x4/c+0x4,nth=1', 'at=a+0x4/c+0x8,nth=1',
                'at=e+0x4,nth=1']

    def test_a_site_whose_frames_another_has_too_is_counted(self):
        assert aims(occasions(('a+0x4 < b+0x4 < c+0x4', [1, 2]),
                              ('a+0x4 < c+0x4', [3])))[1] == 'at=a+0x4,nth=3'

    def test_a_frame_that_two_modules_have_is_counted_in_both(self):
        assert aims(occasions(('init_module+0x4 [m] < b+0x4', [1]),
                              ('init_module+0x4 [n] < b+0x4', [2]))) == [
            'at=init_module+0x4,nth=1', 'at=init_module+0x4,nth=2']

    def test_guessed_frames_are_no_part_of_a_site(self):
        assert aims(occasions(('a+0x4 < b+0x4', [1]), ('a+0x4 < c+0x4', [2]),
                              exact=False)) == ['at=a+0x4,nth=1']


@contextlib.contextmanager
def started(config, script):
    """A workload, and the occasions of its run with no fault."""
    with Workload(launch_of(LinuxLaunch(config), script), None,
                  lambda: None) as workload:
        with workload.start() as trial:
            assert trial.ending is Ending.FINISHED
            found = trial.occasions
        yield workload, found


def outcome_of(machine, platform):
    """What two equal runs share: their output and, on pSeries, the clock.

    A PC spins after its request to power off, so its final clock varies.
    """
    return (machine.output('console'), machine.output('agent'),
            machine.clock if platform is PSERIES else None)


def from_the_boot(workload, specs):
    """A run that has no snapshot, and no watch on its allocations."""
    with Snapshot.boot(workload.launch, None, lambda: None) as machine:
        for spec in specs:
            machine.qmp('ib-add-fault', node=workload.adapter, type='spec',
                        spec=spec)
        machine.run(FOREVER)
        return outcome_of(machine, workload.launch.platform)


def assert_equal_runs(workload, common, faults):
    outcomes = []
    for fault, trial in workload.trials(common, faults):
        assert all(trial.hits), fault
        outcomes.append(outcome_of(trial.machine, workload.launch.platform))
        assert outcomes[-1] == from_the_boot(workload, [*common, fault.spec])
    # The faults have made a difference.
    assert len(set(outcomes)) == len(faults)


def fault_at(found, kind, template, which=-1):
    site = [each for each in found.sites if each.kind == kind][which]
    point, = found.points(site, found.times(site)[-1:])
    return Fault(f'{template.format(*site.what)},{point.aim}', point.time)


@pytest.mark.parametrize('timing', ['instant', 'link'])
def test_trial_equals_a_run_from_the_boot(timing):
    with started(Config(kernel=CLEAN, timing=timing), LIFE_CYCLE) as (
            workload, found):
        assert_equal_runs(workload, [], [
            fault_at(found, 'hcall', 'hcall={},status=long-busy'),
            fault_at(found, 'alloc', 'alloc={}'),
            fault_at(found, 'on', 'link=down,on={}', 12),
            fault_at(found, 'packet', 'packet=drop,traffic=all,opcode={}'),
            fault_at(found, 'irq', 'irq=late,type={}')])
        later = workload.start_time + 5000
        assert_equal_runs(
            workload, ['hcall=H_QUERY_HCA,status=long-busy,count=1'],
            [Fault(f'link=down,after={later}ns', later)])


def test_trial_of_linux_equals_a_run_from_the_boot(kernel):
    with started(Config(kernel=kernel), 'load-modules && wait-for-ports && '
                 'mad-ping umad0 umad1; rmmod ib_ehca') as (workload, found):
        assert_equal_runs(workload, [], [
            fault_at(found, 'hcall', 'hcall={},status=long-busy'),
            fault_at(found, 'packet', 'packet=drop,traffic=all,opcode={}')])


def test_trial_of_the_stock_kernel_equals_a_run_from_the_boot():
    with started(Config(kernel=paths.STOCK_KERNEL, card='ipath'),
                 'load-modules && wait-for-ports 5; unload-modules') as (
                     workload, found):
        assert_equal_runs(workload, [], [fault_at(
            found, 'packet', 'packet=drop,traffic=all,opcode={}')])


@pytest.fixture(scope='module')
def toy():
    with started(Config(kernel=BUGGY), LIFE_CYCLE) as both:
        yield both


def test_trials_start_at_the_boot_if_the_driver_never_runs():
    with started(Config(kernel=BUGGY), 'true') as (workload, found):
        point = found.first(next(site for site in found.sites
                                 if site.kind == 'packet'))
        with workload.start(guess=point.time + 100_000):
            assert workload.start_time == 0
        with workload.trial([f'packet=drop,traffic=all,'
                             f'opcode={point.site.what[0]},nth=1']) as trial:
            assert trial.hits == [1]


def test_no_fault_misses_its_site(toy):
    workload, found = toy
    points = {f'hcall={site.what[0]},set=r10,value=0,{point.aim}': point
              for site in found.sites if site.kind == 'hcall'
              for point in found.points(site, found.times(site)[-1:])}
    assert len(points) > 30
    untried = {*points}
    for fault, trial in workload.trials([], [
            Fault(spec, point.time) for spec, point in points.items()]):
        untried.remove(fault.spec)
        history = trial.machine.qmp('query-ib-history', node=workload.adapter)
        assert [entry['time'] for entry in history
                if entry['kind'] == 'fault'] == [fault.time]
    assert not untried


def test_fresh_fork_answers(toy):
    """The query needs the new thread of the vCPU."""
    with toy[0].trial([]) as trial:
        for _ in range(200):
            with trial.machine.fork() as copy:
                assert copy.qmp('x-query-ib-linux')['modules'] == []


def test_fault_whose_time_is_too_late_starts_earlier(toy):
    workload, _ = toy
    late = Fault('hcall=H_QUERY_HCA,status=H_HARDWARE,nth=1', 1 << 40)
    assert [trial.hits for _, trial in workload.trials([], [late])] == [[1]]


def test_fault_that_would_have_fired_is_refused(toy):
    with pytest.raises(Refused, match='would have fired already'):
        toy[0].check_fault('link=down,after=1ns')


@pytest.mark.parametrize('spec, ending, function', named({
    'asleep': ('hcall=H_QUERY_PORT,status=H_HARDWARE,count=1', Ending.SLEEPS,
               'toy_query_port+'),
    'spinning': ('hcall=H_QUERY_QP,status=H_HARDWARE', Ending.SPINS,
                 'toy_wait_for_users+')}))
def test_hang_is_placed(toy, spec, ending, function):
    with toy[0].trial([spec]) as trial:
        assert trial.ending is ending
        assert next(frame for frame in trial.stuck_at
                    if '[ib_ehca]' in frame).startswith(function)


@pytest.mark.parametrize('at, hits', named({
    'function': ('toy_create_cq', 1),
    'with_caller': ('toy_create_cq/toy_probe', 1),
    'pasted': (' .toy_create_cq [ib_ehca] < toy_probe ', 1),
    'innermost': ('^hcall/toy_create_cq', 1),
    'not_innermost': ('^toy_create_cq', 0),
    'wrong_order': ('toy_probe/toy_create_cq', 0),
    'wrong_offset': ('toy_create_cq+0x1', 0)}))
def test_at(at, hits):
    with Guest(Config(kernel=CLEAN, faults=[
            f'hcall=H_ALLOC_RESOURCE,set=r10,value=0,at={at}'])) as guest:
        fault, = guest.qmp('query-ehca-faults')
    assert fault['hits'] == hits


@pytest.mark.parametrize('args, cause', named({
    'unknown': ('hcall=any,status=H_BUSY,at=nothing', "no function 'nothing'"),
    'offset': ('alloc=any,at=toy_probe+x', 'offset of a frame'),
    'empty': ('alloc=any,at=', '1 to 16 frames'),
    'too_deep': ('alloc=any,at=' + '/'.join(17 * ['kfree']), '1 to 16 frames'),
    'no_trigger': ('link=down,at=toy_probe', 'at chooses .* needs on'),
    'no_site': ('irq=lost,at=toy_probe', 'does not take at')}))
def test_bad_site(args, cause):
    assert_refused(Status.USAGE, cause, '-k', CLEAN, '-f', args, '-e', 'true')


def test_site_needs_linux():
    assert_refused(Status.USAGE, 'needs the symbols of a Linux guest', '-f',
                   'alloc=any')


def test_recording_refuses_a_site(folder):
    assert_refused(Status.USAGE, '--record does not go with', '-k', CLEAN,
                   '-f', 'hcall=any,status=H_BUSY, AT = toy_probe',
                   '--record', folder / 'r', '-e', 'true')


def test_journal_keeps_a_site(folder):
    launch('-k', BUGGY, '-f', 'alloc=kmalloc,at=toy_create_counters',
           '--journal', folder / 'j', '-e', 'true', status=Status.PANIC)
    launch('rerun', folder / 'j', status=Status.PANIC)


@pytest.mark.parametrize('text, cause', named({
    'not_hex': ('zz f\n', 'line 1 of'),
    'falling': ('20 f\r\n10 g\r\n', 'line 2 of')}))
def test_bad_file_of_symbols(tmp_path, text, cause):
    (tmp_path / 's').write_text(text)
    result = launch('-M', 'pseries', '-display', 'none', '-nodefaults',
                    '-device', f'ehca,linux-symbols={tmp_path}/s,'
                    'fault=alloc=any', program=paths.QEMU, status=1)
    assert cause in result.stderr.decode()


def test_fork_needs_a_paused_machine_with_no_other_thread():
    with Guest(Config(kernel=CLEAN)) as guest:
        with pytest.raises(Error, match='paused machine under -icount'):
            guest.qmp('x-ib-fork', files=[])
    requests = ''.join(json.dumps(each) for each in [
        {'execute': 'qmp_capabilities'},
        {'execute': 'x-ib-fork', 'arguments': {'files': []}},
        {'execute': 'quit'}])
    assert b'other threads' in launch(
        '-M', 'pseries', '-display', 'none', '-nodefaults', '-S', '-icount',
        '3', '-object', 'iothread,id=t', '-qmp', 'stdio', program=paths.QEMU,
        input=requests.encode()).stdout
