# SPDX-License-Identifier: GPL-2.0-or-later
"""The InfiniPath's faults, checker and snapshots, under the stock ib_qib.

Two guests boot once.  The faults go to the first, and each test leaves both
usable, but for the last.
"""

import contextlib
import re

import pytest

from ehca import Cluster, Config
from ehca.migration import migrate
from real_driver import PEER
from support import eventually, named

CARD = '/sys/class/infiniband/qib0'
# Bit 2 of the PCI command register is bus mastering.
COMMAND = f'printf "\\%o" | dd of={CARD}/device/config bs=1 seek=4'
SIZE = 1 << 20


@pytest.fixture(scope='module')
def cluster():
    with Cluster(Config(card='ipath'), ipoib='connected') as cluster:
        await_peer(cluster.guests[0])
        yield cluster


@pytest.fixture
def one(cluster):
    return cluster.guests[0]


def await_peer(guest):
    guest.output(f'until ping -c 1 -W 1 {PEER}; do sleep 0.1; done', 120)


def transfer(cluster, size=SIZE):
    """Node 2 receives a TCP stream over RC, and node 1 its ACKs."""
    one, two = cluster.guests
    sent, received = cluster.parallel(
        lambda: one.output(f'tcp-stream send {PEER} 5001 {size}', 180),
        lambda: two.output('tcp-stream receive 5001', 180))
    assert sent.startswith(f'{size} bytes, ') and received == sent


@contextlib.contextmanager
def fault(guest, spec):
    """Arm a fault, which must have fired by the end."""
    number = guest.arm(spec)
    yield
    eventually(lambda: any(each['hits'] for each in guest.qmp(
        'query-ipath-faults') if each['id'] == number), True)
    guest.qmp('ib-remove-fault', node=guest.first_adapter(), id=number)


def counter(guest, name):
    return int(guest.output(f'cat {CARD}/ports/1/{name}'))


def chip_counter(guest, name):
    return next(each['count'] for each in guest.qmp('query-ipath-counters')
                if each['name'] == name)


def reload_driver(guest):
    guest.output('dmesg -c >/dev/null; rmmod ib_qib && modprobe ib_qib', 120)


def assert_no_reports(cluster):
    for guest in cluster.guests:
        assert guest.qmp('query-ib-reports', node=guest.first_adapter()) == []


@pytest.mark.parametrize('spec, name', named({
    'icrc': ('receive=bad-icrc', 'counters/port_rcv_errors'),
    'vcrc': ('receive=bad-vcrc', 'counters/port_rcv_errors'),
    'no-buffer': ('receive=no-buffer', 'diag_counters/rc_seqnak'),
    'header-full': ('receive=header-full', 'counters/port_rcv_errors'),
    'eager-full': ('receive=eager-full', 'counters/port_rcv_errors'),
}))
def test_driver_counts_a_bad_packet_and_goes_on(cluster, one, spec, name):
    before = counter(one, name)
    with fault(one, f'{spec},opcode=send-only,nth=3'):
        transfer(cluster)
    assert counter(one, name) > before


@pytest.mark.parametrize('kind, name', named({
    'recovery': ('recovery', 'link_error_recovery'),
    'symbol-error': ('symbol-error', 'symbol_error'),
    'integrity': ('integrity', 'local_link_integrity_errors'),
    'overrun': ('overrun', 'excessive_buffer_overrun_errors'),
    'flow-control': ('flow-control', 'port_rcv_errors'),
}))
def test_driver_counts_an_error_of_the_link(one, kind, name):
    before = counter(one, f'counters/{name}')
    with fault(one, f'phy={kind}'):
        eventually(lambda: counter(one, f'counters/{name}'), before + 1)
    await_peer(one)


@pytest.mark.parametrize('spec', [
    'irq=late,probability=20%', 'irq=spurious,every=5ms',
    'hardware=buffer-parity,on=send,nth=50'])
def test_driver_is_not_disturbed(cluster, one, spec):
    with fault(one, spec):
        transfer(cluster)
    assert 'error' not in one.output('dmesg | grep ib_qib').lower()


def test_driver_recovers_from_pbc_parity(cluster, one):
    with fault(one, 'hardware=pbc-parity,on=send,nth=100'):
        transfer(cluster)
    card = one.qmp('query-ipath')[0]
    assert not card['frozen'] and card['hardware-errors'] == 'none'


def test_migration_during_a_transfer(cluster, one):
    def move_both():
        for guest in cluster.guests:
            goal = chip_counter(guest, 'received-packets') + 50
            eventually(lambda: chip_counter(guest, 'received-packets') > goal,
                       True)
            migrate(guest)

    two = cluster.guests[1]
    two.output('tcp-stream receive 5002 >/tmp/received 2>&1 &')
    sender = one.output(
        f'tcp-stream send {PEER} 5002 {1 << 40} >/dev/null 2>&1 & echo $!')
    assert_no_reports(cluster)
    move_both()
    goal = chip_counter(two, 'received-packets') + 50
    eventually(lambda: chip_counter(two, 'received-packets') > goal, True)
    one.output(f'kill {sender}')
    received = two.output('until [ -s /tmp/received ]; do sleep 0.1; done; '
                          'cat /tmp/received', 180)
    # The same stream over loopback must give the same checksum.
    assert received == one.output(
        'tcp-stream receive 5003 >/dev/null 2>&1 & '
        f'tcp-stream send 127.0.0.1 5003 {received.split()[0]}', 180)
    assert_no_reports(cluster)


def test_report_has_the_drivers_stack(one):
    one.output(f'{COMMAND % 2}; ping -c 1 -W 1 {PEER}; {COMMAND % 6}')
    assert re.search(r'ipath0: bad-address: .* bus mastering is off\n  at\n'
                     r'(    .*\n)*    qib_\w+\+0x\w+ \[ib_qib\]', one.qemu_log)


def test_lost_msi_lasts_until_a_reload(one):
    reload_driver(one)
    one.output('wait-for-ports')
    with fault(one, 'irq=lost,count=1'):
        assert one.run('smpquery -t 200 -D nodeinfo 0,1').status
    assert 'receive-0' in one.qmp('query-ipath')[0]['interrupts']
    reload_driver(one)
    one.output('wait-for-ports; smpquery -t 5000 -D nodeinfo 0,1')


@pytest.mark.parametrize('kind, message', named({
    'bad-checksum': ('bad-checksum', 'Bad I2C flash checksum'),
    'silent': ('silent', 'Failed reading GUID from eeprom'),
}))
def test_driver_has_no_guid(one, kind, message):
    with fault(one, f'eeprom={kind}'):
        reload_driver(one)
    assert message in one.output('dmesg')
    assert one.output(f'cat {CARD}/node_guid') == '0000:0000:0000:0000\n'


def test_driver_gives_up_after_receive_parity(one):
    reload_driver(one)
    with fault(one, 'hardware=receive-parity'):
        eventually(lambda: 'Fatal Hardware Error' in one.output('dmesg'), True)
    assert 'RXE RCVBUF Memory Parity' in one.output('dmesg')
    eventually(lambda: one.qmp('query-ipath')[0]['training'], 'disabled')
