# SPDX-License-Identifier: GPL-2.0-or-later
"""Real drivers with events=latched, where interrupt sources have a state."""

import re

import pytest

from ehca import Config, Guest
from real_driver import port_states
from support import eventually, launch


def boot_latched(kernel):
    return Guest(Config(kernel=kernel, adapters=['events=latched']))


@pytest.fixture
def guest(shared_boot):
    return shared_boot(boot_latched)


def neq_state(guest):
    return next(eq['source'] for eq in guest.qmp('query-ehca-eqs')
                if eq['notification'])


def test_the_polling_loop_turns(kernel):
    """A MAD makes two events, and the first interrupt comes between them."""
    # The oldest driver asks for a source's state only on an eHCA1.
    result = launch('--kernel', kernel, '--deterministic',
                    '--adapter', 'model=ehca1,events=latched',
                    '--exec', 'mad-ping umad0 umad1 20',
                    '--', '-trace', 'ehca_hcall_return')
    assert b': 20 answered' in result.stdout
    statuses = re.findall(rb'H_QUERY_INT_STATE\W+(\w+)', result.stderr)
    assert set(statuses) == {b'H_BUSY', b'H_SUCCESS'}
    assert statuses.count(b'H_BUSY') >= 20
    # ehca_process_eq gives up after 100 calls.
    assert b'H_BUSY' * 100 not in b''.join(statuses)


def test_the_driver_rearms(guest):
    for up, word in 3 * [(False, 'inactive'), (True, 'active')]:
        start = len(guest.console)
        guest.qmp('ehca-set-link', port=2, up=up)
        guest.expect(f'port 2 is {word}', start)
        eventually(lambda: neq_state(guest), 'idle')
    assert 'not-rearmed' not in guest.qemu_log


def test_without_the_reset_it_stalls(guest, console_start):
    guest.arm('hcall=H_RESET_EVENTS,status=H_HARDWARE')
    guest.qmp('ehca-set-link', port=2, up=False)
    guest.expect("Can't clear notification events", console_start)
    guest.qmp('ehca-set-link', port=2, up=True)
    eventually(lambda: 'not-rearmed: NEQ' in guest.qemu_log, True)
    assert neq_state(guest) == 'held'
    assert port_states(guest) == ['ACTIVE', 'ACTIVE']
    assert 'port 2 is active' not in guest.console[console_start:]
