# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's IPoIB between two guests, which share one boot."""

import os
import re
import sys
import time

import pytest

from ehca import Cluster, Config
from ehca.selftest.cases.ipoib import SERVICES, use_mode
from ehca.selftest.upper import await_peer, traffic
from real_driver import PEER, QP_ERROR, as_run, assert_clean, skipping
from support import eventually

STREAM_BYTES = int(os.environ.get('EHCA_STREAM_MIB') or 8) << 20
SHORT_STREAM_BYTES = 300_001

each_mode = pytest.mark.parametrize('mode', ['datagram', 'connected'])


class IpoibCluster(Cluster):
    """Two nodes.  Once a test has made them miss ACKs, QP errors are due."""

    def __init__(self, kernel):
        super().__init__(Config(kernel=kernel,
                                qemu_args=['-d', 'guest_errors']))
        self.acks_were_missed = False


def boot(kernel):
    return as_run(IpoibCluster(kernel))


@pytest.fixture
def run(shared_boot):
    run = shared_boot(boot)
    yield run
    assert_clean(run.cluster,
                 [QP_ERROR] if run.cluster.acks_were_missed else [])


@pytest.fixture
def cluster(run):
    return run.cluster


def use_ipoib_mode(run, mode):
    with skipping():
        use_mode(run, mode)


def use_losing_acks(run, mode):
    """For a test that loses ACKs.  Such tests come last in this file."""
    use_ipoib_mode(run, mode)
    run.cluster.acks_were_missed |= mode == 'connected'


def transfer(cluster, size, corrupt=''):
    """Send a TCP stream, and return what each end prints."""
    one, two = cluster.guests
    timeout = 60 + (size >> 20)
    return cluster.parallel(
        lambda: one.output(f'tcp-stream send {PEER} 5001 {size} {corrupt}',
                           timeout),
        lambda: two.output('tcp-stream receive 5001', timeout))


def assert_transfers(cluster, size=SHORT_STREAM_BYTES):
    sent, received = transfer(cluster, size)
    assert re.search(rf'^{size} bytes, checksum \w{{16}}$', sent)
    assert received == sent
    return sent.strip()


def bytes_sent(cluster, service):
    return traffic(cluster.guests[0], 'sent', service)


@each_mode
def test_ping(run, cluster, mode):
    use_ipoib_mode(run, mode)
    two = cluster.guests[1]
    for size in 56, 60000:
        assert ' 3 packets received' in two.output(
            f'ping -c 3 -i 0.1 -s {size} 10.77.0.1')


@each_mode
def test_stream(run, cluster, kernel, mode):
    use_ipoib_mode(run, mode)
    before, start = bytes_sent(cluster, SERVICES[mode]), time.monotonic()
    line = assert_transfers(cluster, STREAM_BYTES)
    print(f'{kernel.parent.name} {mode}: both ends say {line!r} '
          f'after {time.monotonic() - start:.1f} s', file=sys.stderr)
    assert bytes_sent(cluster, SERVICES[mode]) - before > STREAM_BYTES


def test_checksum_catches_a_flipped_byte(run, cluster):
    use_ipoib_mode(run, 'datagram')
    sent, received = transfer(cluster, SHORT_STREAM_BYTES, corrupt=70_001)
    assert sent.split()[:2] == received.split()[:2]
    assert sent != received


@each_mode
def test_survives_a_cable_pull(run, cluster, mode):
    one, two = cluster.guests
    use_losing_acks(run, mode)
    two.qmp('ehca-set-link', port=1, up=False)
    assert one.run(f'ping -c 1 -W 1 {PEER}').status != 0
    two.qmp('ehca-set-link', port=1, up=True)
    await_peer(run)
    assert_transfers(cluster)


@each_mode
def test_survives_a_switch_restart(run, cluster, mode):
    use_losing_acks(run, mode)
    cluster.stop_switch(kill=True)
    for guest in cluster.guests:
        eventually(lambda: 'port 1: DOWN' in guest.output('ibports'), True)
    cluster.start_switch()
    await_peer(run)
    assert_transfers(cluster)


@each_mode
def test_survives_a_pause_with_nothing_lost(run, cluster, mode):
    # A ping is not retransmitted, so one lost fragment would lose it.  Count
    # the requests at node 2, because the replies come in a burst that
    # overflows Linux's own socket buffers.
    def echoes():
        names, values = (line.split() for line in two.output(
            'grep Icmp: /proc/net/snmp').splitlines())
        return int(values[names.index('InEchos')])

    one, two = cluster.guests
    use_losing_acks(run, mode)
    before = echoes()
    two.qmp('stop')
    result = one.run(f'ping -c 3 -i 0.1 -W 2 -s 60000 {PEER}')
    two.qmp('cont')
    assert '3 packets transmitted, 0 packets received' in result.stdout
    eventually(echoes, before + 3)


def test_survives_a_completion_that_outlived_its_qp(run, cluster):
    # IPoIB stops polling when ib0 goes down, but waits 5 s for a send.
    def connections():
        return {qp['qp'] for qp in one.qmp('query-ehca-qps')
                if qp['type'] == 'rc'}

    def unpolled():
        return sum(cq['used'] for cq in one.qmp('query-ehca-cqs'))

    one, two = cluster.guests
    use_losing_acks(run, 'connected')
    mark = len(one.console)
    two.qmp('stop')
    one.output(f'ping -c 1 -W 1 {PEER}; ip link set ib0 down')
    two.qmp('cont')
    one.expect('timing out; [1-9].* sends not completed', mark)
    eventually(connections, set())
    assert unpolled() > 0

    # The stale CQE has used up the CQ's notification, so IPoIB next polls the
    # CQ when ib0 goes down again.
    one.output('ip link set ib0 up && ip link set ib0 down')
    assert unpolled() == 0
    use_ipoib_mode(run, 'connected')
    assert_transfers(cluster)
