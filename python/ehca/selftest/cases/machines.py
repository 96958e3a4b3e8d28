# SPDX-License-Identifier: GPL-2.0-or-later
"""The common workloads on each kind of adapter and machine."""

import contextlib
import functools
from typing import NamedTuple

from .. import driver, module, peers, upper
from ..case import Case, Fields, Run
from ..subject import Skip, Subject
from . import ipoib, rds

# Bits of memory_page_size_supported in the answer to H_QUERY_HCA
_4K, _64K, _1M = 1 << 31, 1 << 30, 1 << 29
_KERNEL_TESTS = 'physical_regions', 'dma_mappings', 'opcodes', 'flush_by_verb'
# The first driver that passes those
_FLUSHES = 27
# With poll_all_eqs=0, ehca_module_init warns at the level of an error.
_DRIVER_ERRORS = f'{upper.QP_ERROR}|ehca_module_init'


class _Machine(NamedTuple):
    summary: str
    fields: Fields


def _page_sizes(bits: int) -> Fields:
    return {'faults': [driver.answer('H_QUERY_HCA', driver.HCA_PAGE_SIZES,
                                     bits)]}


_MACHINES = {
    'ehca1': _Machine('model=ehca1', {'adapters': ['model=ehca1']}),
    'latched': _Machine('events=latched and timing=link', {
        'adapters': ['events=latched,timing=link']}),
    '2-cpus': _Machine('2 CPUs, model=ehca1 and events=latched', {
        'cpus': 2, 'adapters': ['model=ehca1,events=latched']}),
    '4-cpus': _Machine('4 CPUs', {'cpus': 4}),
    'parameters': _Machine('five module parameters changed', {'params': [
        'lock_hcalls=1', 'use_hp_mr=1', 'static_rate=1', 'poll_all_eqs=0',
        'nr_ports=2']}),
    '64k-pages': _Machine('regions of at most 64K pages',
                          _page_sizes(_4K | _64K)),
    '1m-pages': _Machine('regions of at most 1M pages',
                         _page_sizes(_4K | _64K | _1M)),
}


def _fields(machine: _Machine, subject: Subject) -> Fields:
    """Without the parameters that this driver lacks."""
    return {**machine.fields, 'params': [
        each for each in machine.fields.get('params', ())
        if subject.has_parameter(each.partition('=')[0])]}


def _local_config(machine: _Machine, subject: Subject) -> Fields:
    files = {}
    with contextlib.suppress(Skip):
        if subject.driver >= _FLUSHES:
            files[module.IN_GUEST] = subject.once(module.build)
    return {**_fields(machine, subject), 'files': files}


def _local(run: Run) -> None:
    driver.mads(run, 20)
    run.sh('ehca-pingpong --count 4')
    if module.IN_GUEST in run.guest.config.files:
        run.sh(f'insmod {module.IN_GUEST}')
        module.Host(run).tests(*_KERNEL_TESTS)
        run.sh(f'rmmod {module.NAME}')


def _network_config(machine: _Machine, subject: Subject) -> Fields:
    subject.need_modules('ib_ipoib')
    return _fields(machine, subject)


def _network(run: Run) -> None:
    """Each step runs if the kernel has what it needs."""
    for mode in reversed(ipoib.SERVICES):
        with contextlib.suppress(Skip):
            ipoib.use_mode(run, mode)
            ipoib.stream(run, 1, 1 << 20)
    command = 'ibv_rc_pingpong --iters 20 --chk --events'
    for output in peers.exchange(run, command, command + ' {server}'):
        run.check('20 iters in' in output and 'invalid' not in output,
                  f'{command} prints:\n{output}')
    with contextlib.suppress(Skip):
        rds.transport_module(run.subject)
        rds.run_plan(run, 'messages')
        rds.unload(run)


def _cases(name: str, machine: _Machine) -> list[Case]:
    case = functools.partial(Case, driver_errors=_DRIVER_ERRORS)
    boot = 8 * (machine.fields.get('cpus', 1) > 1)
    return [
        case(name=f'machines/{name}', run=_local, seconds=8 + boot,
             summary=f'MADs and verbs with {machine.summary}',
             config=functools.partial(_local_config, machine)),
        case(name=f'machines/{name}-network', run=_network,
             summary='IPoIB, RDS and verbs between two such nodes',
             config=functools.partial(_network_config, machine), nodes=2,
             ipoib='datagram', defects=[rds.LAST_LAP], seconds=15 + 2 * boot)]


def _several_adapters(run: Run) -> None:
    run.equal('the ports', driver.port_states(run), 3 * ['ACTIVE'])
    for source in range(3):
        driver.mads(run, ports=f'umad{source} umad{(source + 1) % 3}')
    for device in 'ehca0', 'ehca1':
        run.sh(f'ehca-pingpong --device {device} --count 4 --depth 6')


def _traces(run: Run) -> None:
    driver.mads(run, 1)
    run.sh('ehca-pingpong --count 1 --depth 2 --size 64 rc-send ud-send')
    run.check('EHCA_DBG' in run.sh('dmesg'), 'the driver has logged no trace')


CASES = [
    *(case for each in _MACHINES.items() for case in _cases(*each)),
    Case(name='machines/two-adapters', run=_several_adapters,
         summary='an eHCA1 beside an eHCA2 with one port',
         config={'adapters': ['model=ehca1', 'ports=1']}),
    Case(name='machines/debug-level', run=_traces, seconds=10,
         summary='MADs and verbs with debug_level=3',
         config={'params': ['debug_level=3'], 'append': ['loglevel=5']}),
]
