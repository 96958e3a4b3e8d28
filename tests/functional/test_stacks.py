# SPDX-License-Identifier: GPL-2.0-or-later
"""query-ehca-stacks, and the monitor's disassembler."""

import re

import pytest

from bare_machine import READY, BareMachine, wait_for
from ehca import Config, Guest, Kernel
from ehca.logs import Logs
from support import kernel_with_driver, named

SPIN, LINK, CALLERS = 0x2000, 0x1234, [0x2468, 0x3690]

# Two frames on a stack, and a loop with interrupts off.  The register access
# before it, whose address QEMU keeps, must leave no trace in the stack.
SPINNER = f'''
    .macro poke address, value
    li %r3, \\value
    std %r3, \\address(0)
    .endm

    main:
        load %r3, {1 << 63}
        mtmsrd %r3
        load %r3, 0x3f0000000000
        ld %r3, 0(%r3)
        li %r1, 0x5000
        poke 0x5000, 0x5100
        poke 0x5100, 0x5200
        poke 0x5110, {CALLERS[0]}
        poke 0x5210, {CALLERS[1]}
        li %r3, {LINK}
        mtlr %r3
        signal READY
        b spin
    .org {SPIN}
    spin:
        b .
    '''
STACK = [SPIN, LINK, *CALLERS]
# The large shift makes the CPU's slices, which delay QMP, short.
ICOUNT = '-icount shift=10,sleep=off'
MSR_PR, MSR_DR = 0x4000, 0x10
DRIVER_ADDRESS = "awk '/^ib_ehca/ {print $6}' /proc/modules"


@pytest.fixture
def start(folder, cleanup):
    def start(options, **more):
        machine = cleanup.enter_context(BareMachine(folder))
        machine.start(SPINNER, f'-device ehca,check=off {options}',
                      qtest=False, **more)
        machine.qmp('cont')
        machine.await_value(READY)
        machine.events.clear()
        return machine
    return start


def await_spin(machine):
    wait_for(lambda: machine.qmp('query-ehca-stacks')[0]['stack'] == STACK,
             'the stack of the loop')


@pytest.mark.parametrize('accel, options', named({
    'threads': ('tcg,thread=multi', '-smp 2 -device ehca'),
    'one_thread': ('tcg,thread=single', '-smp 2'),
    'icount': ('tcg', f'-smp 2 {ICOUNT}'),
}))
def test_running_and_paused(start, accel, options):
    machine = start(options, accel=accel)
    await_spin(machine)
    stacks = machine.qmp('query-ehca-stacks')
    assert [(cpu['cpu'], cpu['halted']) for cpu in stacks] == [(0, False),
                                                               (1, True)]
    assert not machine.events
    machine.qmp('stop')
    assert machine.qmp('query-ehca-stacks') == stacks
    assert re.match(r'CPU 0: 0x2000 0x1234 0x2468 0x3690\s+CPU 1 \(halted\):',
                    machine.hmp('info ehca stacks'))


def test_record_and_replay(start):
    recorder = start(f'{ICOUNT},rrfile=log,rr=record')
    for _ in range(5):
        await_spin(recorder)
    assert not recorder.events
    recorder.qmp('stop')
    recorded = recorder.qmp('query-replay')['icount']
    recorder.quit()

    player = start(f'{ICOUNT},rrfile=log,rr=replay -action shutdown=pause')
    await_spin(player)
    player.await_status('shutdown')
    await_spin(player)
    assert player.qmp('query-replay')['icount'] == recorded


def test_needs_an_adapter(folder):
    with BareMachine(folder) as machine:
        machine.start('main: b .')
        assert 'has no ehca adapter' in machine.hmp('info ehca stacks')


def test_monitor_disassembles(folder):
    with BareMachine(folder) as machine:
        machine.start('main: b .')
        machine.qtest('write', 0x100, 16, '0x386000057c0802a6f80100104e800020')
        lines = machine.hmp('x/4i $pc').splitlines()
    assert [line.split()[2:] for line in lines] == [
        ['li', 'r3,', '5'], ['mflr', 'r0'], ['std', 'r0,', '0x10(r1)'],
        ['blr']]


@pytest.fixture
def log(monkeypatch):
    """QEMU's log with the lines about modules, which the launcher removes."""
    raw, feed = bytearray(), Logs.got_log
    monkeypatch.setattr(Logs, 'got_log', lambda self, data:
                        raw.extend(data) or feed(self, data))
    return raw


@pytest.fixture
def linux(cleanup, log):
    """Boot a guest whose checker, being off, announces no modules."""
    kernel = kernel_with_driver(29, (4, 4))
    if not kernel:
        pytest.skip('no kernel has driver 0029')
    return lambda **options: cleanup.enter_context(
        Guest(Config(kernel=kernel, check='off', **options)))


def driver_range(log):
    start, size = wait_for(
        lambda: re.findall(rb'module ib_ehca at (\w+), (\d+) bytes',
                           bytes(log)), 'the modules')[-1]
    return range(int(start, 16), int(start, 16) + int(size))


def start_fatal(guest, command):
    """Start a command that ends the guest's answers, after the last answer."""
    guest.output(f'(read line </dev/console; {command}) >/dev/null 2>&1 &')
    guest.type('\n')


def msr(guest):
    registers = guest.qmp('human-monitor-command',
                          **{'command-line': 'info registers'})
    return int(re.search(r'MSR (\w+)', registers)[1], 16)


def test_modules_after_a_panic_in_real_mode(linux, log):
    """The kernel reports its panic to RTAS, which runs in real mode."""
    guest = linux(cpus=1)
    address = guest.output(DRIVER_ADDRESS)
    guest.qmp('set-action', panic='pause')
    start_fatal(guest, 'echo c >/proc/sysrq-trigger')
    wait_for(lambda: guest.qmp('query-status')['status'] == 'guest-panicked',
             'the panic')
    assert not msr(guest) & MSR_DR and b'module ib_ehca' not in log
    assert len(guest.qmp('query-ehca-stacks')[0]['stack']) > 4
    assert driver_range(log).start == int(address, 16)
    guest.close(kill=True)


def test_modules_of_a_cpu_in_user_space(linux, log):
    guest = linux(cpus=1)
    address = guest.output(DRIVER_ADDRESS)
    guest.output('while :; do :; done >/dev/null 2>&1 &')

    def stops_in_user_space():
        guest.qmp('cont')
        guest.qmp('stop')
        return msr(guest) & MSR_PR

    wait_for(stops_in_user_space, 'user space')
    assert b'module ib_ehca' not in log
    assert guest.qmp('query-ehca-stacks')[0]['stack'][0] < 1 << 60
    assert driver_range(log).start == int(address, 16)
    guest.qmp('cont')
    assert guest.output('echo alive').strip() == 'alive'


def test_cpu_that_spins_in_the_driver(linux, log):
    guest = linux(params=['scaling_code=1'])
    if Kernel(guest.config.kernel).version < (4, 4):
        pytest.skip('the loop in find_next_online_cpu() is that of Linux 4.4')
    start_fatal(guest, 'mad-ping umad0 umad1')
    guest.qmp('query-ehca-stacks')
    driver = driver_range(log)
    wait_for(lambda: any(
        not cpu['halted'] and any(pc in driver for pc in cpu['stack'][:3])
        for cpu in guest.qmp('query-ehca-stacks')), 'a CPU in the driver')
    guest.close(kill=True)
