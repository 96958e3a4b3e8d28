# SPDX-License-Identifier: GPL-2.0-or-later
"""The faults that a search tries at each kind of site; see docs/explore.rst.

A fault is plausible if firmware or hardware could bring it about by failing,
by being busy or slow, or by reporting what has really happened.  Any other
is a lie.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from ..hardware import EHCA
from ..selftest import driver

_ALL_ONES = (1 << 64) - 1


class Mutation(NamedTuple):
    """A fault without its aim.  Those with more weight are tried first."""

    template: str
    weight: float = 1
    lie: bool = False


def _each(form: str, values: Iterable[object], weight: float,
          lie: bool = False) -> list[Mutation]:
    return [Mutation(form.format(value), weight, lie) for value in values]


_SHORTAGES = ['H_NOT_ENOUGH_RESOURCES', 'H_CONSTRAINED', 'H_NO_MEM']
# The statuses that the driver expects of an hcall, besides those of any
_STATUSES = {
    'H_ALLOC_RESOURCE': _SHORTAGES, 'H_REGISTER_RPAGES': _SHORTAGES,
    'H_REGISTER_SMR': _SHORTAGES, 'H_DEFINE_AQP1': _SHORTAGES,
    'H_MODIFY_QP': _SHORTAGES[:1], 'H_ERROR_DATA': ['H_R_STATE'],
    'H_FREE_RESOURCE': ['H_R_STATE', 'H_RESOURCE'],
    'H_REREGISTER_PMR': ['H_MR_CONDITION', *_SHORTAGES],
    'H_ATTACH_MCQP': ['H_NOT_ENOUGH_RESOURCES', 'H_MCG_FULL']}
# What other adapters and subnets answer, by the offset in the block
_OTHER_ANSWERS = {
    'H_QUERY_HCA': {driver.HCA_VERSION: (0x01000002, 0x02000010),
                    driver.HCA_PAGE_SIZES: (0,)},
    'H_QUERY_PORT': {driver.PORT_LID: (0, 0x123), driver.PORT_SM_LID: (0,),
                     driver.PORT_PKEYS: (0, 0x7fff0000),
                     driver.PORT_MTU: (1, 5), driver.PORT_WIDTH: (0,)}}
# How many bytes of its block the driver reads
_BLOCKS = {'H_QUERY_HCA': 0x110, 'H_QUERY_PORT': 0xb0, 'H_QUERY_QP': 0x100,
           'H_ERROR_DATA': 0x20}
_FORGED_EVENTS = (
    'path-migrated', 'comm-established', 'sq-drained', 'mr-table-error',
    'port-event', 'mr-access-error', 'eq-error', 'key-mismatch',
    'sampling-complete', 'unaffiliated-access-error', 'path-migration',
    'trace-stopped', 'first-error-capture', 'srq-limit', 'port-active',
    'port-down', 'port-disrupted', 'adapter-malfunction',
    'adapter-trace-stopped', 'port-active,port=3', 'port-down,port=0')
_RECOVERED_ERRORS = ('pbc-parity', 'buffer-parity')
_FATAL_ERRORS = ('receive-parity', 'launch-parity', 'link-parity',
                 'pcie-parity', 'poisoned-tlp', 'completion-timeout',
                 'self-test', 'pll-slip', 'serdes-pll')


def _hcall(name: str) -> list[Mutation]:
    status, alter = f'hcall={name},status={{}}', f'hcall={name},set={{}}'
    return [
        Mutation(status.format('H_HARDWARE'), 3),
        *_each(status, _STATUSES.get(name, ()), 0.8),
        # The driver repeats a busy call five times.
        *_each(status, ['long-busy'], 1),
        *_each(status, ['H_BUSY', 'H_PARAMETER', 'long-busy,count=5',
                        'H_HARDWARE,count=3'], 0.4),
        *_each(alter, (f'block+{offset:#x},value={value:#x}' for offset, values
                       in _OTHER_ANSWERS.get(name, {}).items()
                       for value in values), 0.15),
        *_each(status, ['H_SUCCESS', 'H_PAGE_REGISTERED',
                        'H_HARDWARE,effect=on'], 1, lie=True),
        *_each(alter, (f'r{number},value={value:#x}' for number in range(4, 10)
                       for value in (0, _ALL_ONES)), 0.4, lie=True),
        *_each(alter, (f'block+{offset:#x},value={value:#x}'
                       for offset in range(0, _BLOCKS.get(name, 0), 4)
                       for value in (0, 0xffffffff)), 0.1, lie=True)]


def _ehca_actions(on: str) -> list[Mutation]:
    form = f'{{}},on={on}'
    return [
        *_each(form, ['event=qp-error', 'event=cq-error', 'link=flap',
                      'adapter=fail'], 0.8),
        *_each(form, ['event=port-changed', 'event=client-reregister',
                      'event=qp-error2', 'event=cq-error2', 'link=down',
                      'link=flap,port=2', 'link=flap,delay=50us',
                      'irq=spurious', 'irq=spurious,type=neq'], 0.3),
        Mutation(form.format('event=completion'), 0.8, lie=True),
        *_each(form, (f'event={name}' for name in _FORGED_EVENTS), 0.25,
               lie=True)]


def _ipath_actions(on: str) -> list[Mutation]:
    form = f'{{}},on={on}'
    return [
        *_each(form, ['link=flap', 'link=down', 'link=flap,delay=50us',
                      'irq=spurious', 'phy=recovery', 'phy=symbol-error',
                      'phy=integrity', 'phy=overrun', 'phy=flow-control',
                      *(f'hardware={name}' for name in _RECOVERED_ERRORS)], 2),
        *_each(form, (f'hardware={name}' for name in _FATAL_ERRORS), 1),
        *_each(form, (f'hardware={bit}' for bit in range(1, 64, 2)), 0.2,
               lie=True)]


def _cqe(stage: str, queue: str, opcode: str) -> list[Mutation]:
    form = f'cqe={{}},queue={queue},opcode={opcode}'
    if stage == 'error':
        return [Mutation(form.format('error'), 3),
                Mutation(form.format('error,count=1000'), 1)]
    return _each(form, ['duplicate', *(
        f'alter,set={field},value={value:#x}' for field, ones in [
            ('id', 0xffffffff), ('optype', 0xff), ('flags', 0xff),
            ('length', 0xffffffff), ('qp', 0xffffffff), ('token', 0xffffffff),
            ('status', 0xffffffff)] for value in (0, ones))], 1, lie=True)


def _irq(*source: str) -> list[Mutation]:
    form = 'irq={}' + ''.join(f',type={each}' for each in source)
    return [*_each(form, ['late', 'late,delay=2s', 'late,count=1000'], 1.5),
            *_each(form, ['lost'], 1, lie=True)]


def _packet(opcode: str) -> list[Mutation]:
    form = f'packet={{}},opcode={opcode},traffic=all'
    return [*_each(form, ['drop', 'drop,count=1000', 'delay',
                          'delay,delay=3s'], 1),
            *_each(form, ['duplicate'], 0.5),
            *_each(form, ['corrupt'], 1, lie=True)]


def _receive(opcode: str) -> list[Mutation]:
    return _each(f'receive={{}},opcode={opcode},traffic=all', [
        'bad-icrc', 'bad-vcrc', 'no-buffer', 'header-full', 'eager-full'], 1)


def _read() -> list[Mutation]:
    """A PCI Express device that does not answer reads as all ones."""
    return [Mutation('read=any', 1), Mutation('read=any,count=1000000000', 1),
            *_each('read=any,value={:#x}', [0, 1, 0xffffffff], 0.5, lie=True)]


def _all(card: str, kind: str, what: tuple[str, ...]) -> list[Mutation]:
    match kind:
        case 'hcall':
            return _hcall(*what)
        case 'on':
            return (_ehca_actions if card == EHCA.name
                    else _ipath_actions)(*what)
        case 'alloc':
            return [Mutation(f'alloc={what[0]}', 4),
                    Mutation(f'alloc={what[0]},count=1000', 0.5)]
        case 'cqe':
            return _cqe(*what)
        case 'irq':
            return _irq(*what)
        case 'packet':
            return _packet(*what)
        case 'receive':
            return _receive(*what)
        case 'eeprom':
            return _each('eeprom={}', [what[0], f'{what[0]},count=1000'], 2)
        case 'read':
            return _read()
    return []


@functools.cache
def at(card: str, kind: str, what: tuple[str, ...],
       lies: bool) -> list[Mutation]:
    """The mutations for a Site's `kind` and `what`."""
    return [each for each in _all(card, kind, what) if lies or not each.lie]
