# SPDX-License-Identifier: GPL-2.0-or-later
"""VOF, QEMU's minimal firmware, serves old kernels and several CPUs.

The first tests call its client interface, and need no kernel.
"""

import struct

import pytest

from bare_machine import READY, RESULT, BareMachine
from ehca import Config, Guest

H_VOF_CLIENT = 0xf005
ARGUMENTS, BUFFERS, BUFFER_SIZE = 0x100000, 0x101000, 0x100
ARCHITECTURE_2_06 = 0x0f000003
MSR_SF = 1 << 63
SECONDARY = 0x2000
PROGRAM = f'''
    main:
        b .
        .org {SECONDARY}
        std %r3, RESULT(0)
        mfmsr %r4
        std %r4, READY(0)
        b .
    '''


class Client:
    def __init__(self, machine):
        self.machine = machine

    def _write(self, address, data):
        self.machine.qtest('write', address, len(data), '0x' + data.hex())

    def _cell(self, index, value):
        if isinstance(value, int):
            return value
        address = BUFFERS + index * BUFFER_SIZE
        self._write(address, value + b'\0')
        return address

    def call(self, service, *args, results=1):
        """Bytes are passed by their address.  Return the first result."""
        name, *cells = (self._cell(*each)
                        for each in enumerate([service, *args]))
        self._write(ARGUMENTS, struct.pack(f'>{3 + len(cells)}I', name,
                                           len(cells), results, *cells))
        assert self.machine.qtest('hcall', H_VOF_CLIENT, ARGUMENTS)[0] == 0
        return self.machine.qtest('readl', ARGUMENTS + 12 + 4 * len(cells))[0]

    def node(self, path):
        assert (node := self.call(b'finddevice', path)) != 0xffffffff
        return node

    def property(self, path, name):
        size = self.call(b'getprop', self.node(path), name, RESULT, 8)
        return self.machine.read(RESULT).to_bytes(8)[:size]

    def negotiate(self):
        pvrs = struct.pack('>4I', 0xffffffff, ARCHITECTURE_2_06, 0, 0xffffffff)
        five_empty_option_vectors = bytes([4]) + 5 * bytes(2)
        assert self.call(b'call-method', b'ibm,client-architecture-support',
                         self.call(b'open', b'/'),
                         pvrs + five_empty_option_vectors, results=2) == 0

    def start_cpu(self, node, argument):
        self.call(b'start-cpu', node, SECONDARY, argument, results=0)

    def program_counters(self):
        return [int(line.split()[1], 16) for line in self.machine.hmp(
            'info registers -a').splitlines() if line.startswith('NIP')]


@pytest.fixture
def client(folder):
    with BareMachine(folder) as machine:
        # The NVRAM gets the "reg" of a CPU.
        machine.start(PROGRAM, '-machine x-vof=on -cpu power8 -smp 3 '
                               '-global spapr-nvram.reg=1')
        yield Client(machine)


def test_start_cpu(client):
    client.start_cpu(client.node(b'/cpus/PowerPC,POWER8@2'), 42)
    assert [pc == SECONDARY for pc in client.program_counters()] == [
        False, False, True]
    client.machine.qmp('cont')

    assert client.machine.await_value(READY) & MSR_SF
    assert client.machine.read(RESULT) == 42


def test_start_cpu_takes_only_a_stopped_cpu(client):
    for node in (0, 0xffffffff, 0x12345, client.node(b'/vdevice/nvram@1'),
                 client.node(b'/cpus/PowerPC,POWER8@0')):
        client.start_cpu(node, 42)
    assert SECONDARY not in client.program_counters()


@pytest.mark.parametrize('width', [4, 8])
def test_initrd_addresses_keep_their_width(client, width):
    values = {b'linux,initrd-start': 0x2000000.to_bytes(width),
              b'linux,initrd-end': 0x2345678.to_bytes(width)}
    for name, value in values.items():
        client.call(b'setprop', client.node(b'/chosen'), name, value, width)
    client.negotiate()
    assert values == {name: client.property(b'/chosen', name)
                      for name in values}

    client.machine.qmp('system_reset')
    client.machine.run_main_loop()
    assert len(client.property(b'/chosen', b'linux,initrd-end')) == 4


def test_cpus_come_up_at_each_boot_and_after_hotplug(kernel):
    online = '/sys/devices/system/cpu/cpu2/online'

    def assert_each_cpu_runs():
        assert guest.output(
            'for mask in 1 2 4; do taskset $mask cut -d " " -f 39 '
            '/proc/self/stat; done').split() == ['0', '1', '2']

    with Guest(Config(kernel=kernel, cpus=3)) as guest:
        assert 'SLOF' not in guest.console
        assert_each_cpu_runs()
        if not guest.run(f'test -e {online}').status:
            assert guest.output(f'echo 0 >{online}; grep -c ^processor '
                                f'/proc/cpuinfo; echo 1 >{online}') == '2\n'
            assert_each_cpu_runs()
        for hard in False, True:
            guest.reboot(hard)
            assert_each_cpu_runs()
            assert guest.output('ibports').count('ACTIVE') == 2
