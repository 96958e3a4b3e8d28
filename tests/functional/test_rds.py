# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's RDS between two guests: messages, RDMA and teardown."""

import re

import pytest

from rds import (SEND_RING, counter, expecting_flush_of_last_lap, rds_cluster,
                 transport_module)
from real_driver import LATE_COMPLETION_EVENT, assert_clean, resources, traffic
from support import eventually

SKIPPED = 77
RDMA_BYTES = 1073830
MESSAGES = '2007 messages, 3125925 bytes'
# What the leading and the following side print
LINES = {
    'messages': (f'sent {MESSAGES}\n', f'received {MESSAGES}\n'),
    'rdma': [''.join(f'{verb} 6 RDMA {kind}, {RDMA_BYTES} bytes\n'
                     for kind in ('writes', 'reads'))
             for verb in ('did', 'served')],
}


@pytest.fixture
def cluster(kernel):
    with rds_cluster(kernel) as cluster:
        yield cluster


def connection(guest):
    qp, = (qp for qp in guest.qmp('query-ehca-qps') if qp['type'] == 'rc')
    return qp


def run_plan(cluster, plan):
    server, client = cluster.guests
    server.output('rm -f /tmp/out /tmp/status; '
                  f'(rds-test {plan} 10.77.0.1; echo $? >/tmp/status) '
                  '>/tmp/out 2>&1 & '
                  'until [ -s /tmp/out ]; do sleep 0.1; done')
    result = client.run(f'rds-test {plan} 10.77.0.2 10.77.0.1', 300)
    served = server.output('until [ -s /tmp/status ]; do sleep 0.1; done; '
                           'cat /tmp/out /tmp/status', 90)
    if result.status == SKIPPED:
        assert_unloads_cleanly(cluster)
        pytest.xfail('rds_cmsg_rdma_args makes sendmsg drop each RDMA request')
    leads, follows = LINES[plan]
    assert (result.stdout + result.stderr + served
            == f'{leads}{follows}listening\n{follows}{leads}0\n')
    assert result.status == 0


def unload(cluster):
    for guest in cluster.guests:
        modules = re.findall(r'(?m)^(rds|rds_rdma) ',
                             guest.output('cat /proc/modules'))
        guest.output(f"rmmod {' '.join(modules)} ib_ehca")


def held(guest):
    """The kinds of resources that a guest has, with their counts."""
    counts = resources(guest)[0]
    return {kind: count for kind, count in counts.items() if count}


def assert_unloads_cleanly(cluster):
    with expecting_flush_of_last_lap(cluster):
        unload(cluster)
    assert [held(guest) for guest in cluster.guests] == [{}, {}]
    assert_clean(cluster, [LATE_COMPLETION_EVENT])


def test_messages_fill_the_send_ring(cluster):
    def both_were_full():
        return all(counter(guest, 'ib_tx_ring_full')
                   for guest in cluster.guests)

    # A vCPU that the host holds up can find the ring emptied each time.
    for _ in range(5):
        run_plan(cluster, 'messages')
        if both_were_full():
            break
    assert both_were_full()
    assert counter(cluster.guests[0], 'conn_reset') == 0
    for guest in cluster.guests:
        assert int(guest.output(
            'cat /proc/sys/net/rds/ib/max_send_wr')) == SEND_RING
        # Each fragment is one request and one packet.
        assert (traffic(guest, 'sent', 'rc-send', 'packets')
                > 4 * connection(guest)['sq']['slots'])
    assert_unloads_cleanly(cluster)


def test_messages_after_a_reload(kernel, cluster):
    module = transport_module(kernel)
    run_plan(cluster, 'messages')
    with expecting_flush_of_last_lap(cluster):
        for guest in cluster.guests:
            guest.output(f'rmmod {module} && modprobe {module}')
    run_plan(cluster, 'messages')
    assert_unloads_cleanly(cluster)


def test_unload_with_a_send_under_way(cluster):
    server, client = cluster.guests
    run_plan(cluster, 'messages')
    eventually(lambda: connection(client)['sq-posted'], 0)
    server.qmp('ehca-set-link', port=1, up=False)
    client.output('rds-test messages 10.77.0.2 10.77.0.1 '
                  '</dev/null >/dev/null 2>&1 &')
    eventually(lambda: connection(client)['sq-posted'], 1)
    with expecting_flush_of_last_lap(cluster):
        client.output('killall rds-test; '
                      'while pidof rds-test; do sleep 0.1; done', 120)
    assert_unloads_cleanly(cluster)


def test_rdma(kernel, cluster):
    run_plan(cluster, 'rdma')
    for guest in cluster.guests:
        for opcode in 'rc-write', 'rc-read':
            assert traffic(guest, 'sent', opcode) >= RDMA_BYTES
    unload(cluster)
    left = [held(guest) for guest in cluster.guests]
    # RHEL 5 keeps the FMRs of a pool in a plain list, and loses none.
    if transport_module(kernel) == 'rds_rdma' and any(left):
        for guest, kinds in zip(cluster.guests, left):
            assert set(kinds) == {'mr', 'memory'}
            assert re.search(r'allocated at\n(?:    .*\n)* +ehca_\w+_fmr',
                             guest.qemu_log)
        pytest.xfail('rds_ib_flush_mr_pool loses an FMR each time')
    assert left == [{}, {}]
    assert_clean(cluster, [LATE_COMPLETION_EVENT])
