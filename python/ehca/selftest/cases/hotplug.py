# SPDX-License-Identifier: GPL-2.0-or-later
"""CPUs and memory that come and go, and the completion threads."""

from .. import driver
from ..case import Case, Defect, Run
from ..subject import Subject

_CPU = '/sys/devices/system/cpu/cpu1/online'
_MEMORY = '/sys/devices/system/memory'
# For a step that takes a moment, unless a CPU spins in the driver
_SPIN_SECONDS = 15


def _has_parking_threads(subject: Subject) -> bool:
    return subject.contains(b'comp_task_park')


_NO_ACTIVE_THREAD = Defect(
    'No active completion thread', r'is running:.*find_next_online_cpu',
    certain=_has_parking_threads)
_NO_INDICATOR = Defect('No global interrupt queue', r'Badness in xics_')
_PARKING_WARNS = Defect(
    'No active completion thread', r'kernel warning.*comp_task_park')


def _threads(run: Run) -> int:
    return run.sh('cat /proc/[0-9]*/stat; true').count('(ehca_comp/')


def _set_online(run: Run, online: bool) -> None:
    run.sh(f'echo {online:d} >{_CPU}')
    run.equal("CPU 1's state", driver.read(run, _CPU), f'{online:d}')


def _need_cpu_hotplug(run: Run) -> None:
    run.subject.need(not run.guest.run(f'test -e {_CPU}').status,
                     'the kernel cannot take a CPU offline')


def _cpus(run: Run) -> None:
    """CPU 1 goes and comes while MADs make interrupts."""
    _need_cpu_hotplug(run)
    run.sh('(while [ ! -e stop ]; do mad-ping umad0 umad1 20 || exit; done; '
           'touch ended) >log 2>&1 &')
    for online in 3 * [False, True]:
        _set_online(run, online)
        rounds = run.sh('cat log').count('answered')
        run.eventually('whether MADs pass',
                       lambda: run.sh('cat log').count('answered') > rounds,
                       True)
    run.sh('touch stop; until [ -e ended ]; do sleep 0.1; done')


def _idle_threads(run: Run) -> None:
    driver.load(run, 'scaling_code=1')
    run.equal('the number of threads', _threads(run), 2)
    driver.unload(run)
    run.eventually('the number of threads', lambda: _threads(run), 0)


def _unplug_thread(run: Run) -> None:
    _need_cpu_hotplug(run)
    driver.load(run, 'scaling_code=1')
    run.guest.output(f'echo 0 >{_CPU}', _SPIN_SECONDS)
    _set_online(run, True)
    run.equal('the number of threads', _threads(run), 2)
    run.sh('load-modules && wait-for-ports')
    _cpus(run)


def _busy_threads(run: Run) -> None:
    driver.load(run, 'scaling_code=1')
    run.sh('load-modules && wait-for-ports')
    run.guest.output('mad-ping umad0 umad1', _SPIN_SECONDS)
    driver.mads(run, 200)
    run.sh('ehca-pingpong --count 20 --depth 6 --wait event rc-send ud-send')


def _memory(run: Run) -> None:
    subject = run.subject
    subject.need(subject.contains(b'ehca_mem_notifier'),
                 'the kernel cannot take memory offline, or the driver does '
                 'not watch for that')
    blocks = run.guest.run(f'grep -l 1 {_MEMORY}/memory*/removable').stdout
    subject.need(blocks, 'no block of memory is removable')
    state = blocks.split()[len(blocks.split()) // 2].replace('removable',
                                                             'state')
    with run.logs('DMEM operations are not allowed'):
        run.refused(f'echo offline >{state}')
    run.equal("the block's state", driver.read(run, state), 'online')
    driver.mads(run)


_TWO_CPUS = {**driver.NOT_LOADED, 'cpus': 2}

CASES = [
    Case(name='hotplug/cpu', run=_cpus, config={'cpus': 2}, seconds=15,
         summary='a CPU goes offline and online under load',
         defects=[_NO_INDICATOR]),
    Case(name='hotplug/memory', run=_memory, config={'memory': 1024},
         summary='the driver forbids taking memory offline',
         driver_errors='DMEM operations'),
    Case(name='threads/idle', run=_idle_threads, config=_TWO_CPUS, seconds=10,
         summary='scaling_code=1 starts and stops a thread for each CPU'),
    Case(name='threads/traffic', run=_busy_threads, config=_TWO_CPUS,
         summary='the threads handle completions', seconds=30,
         defects=[_NO_ACTIVE_THREAD]),
    Case(name='threads/cpu-offline', run=_unplug_thread, config=_TWO_CPUS,
         summary="a thread's CPU goes offline, when idle and under load",
         seconds=30,
         defects=[_NO_ACTIVE_THREAD, _PARKING_WARNS, _NO_INDICATOR]),
]
