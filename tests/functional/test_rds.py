# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's RDS between two guests: messages, RDMA and teardown."""

import pytest

from ehca import Error
from ehca.selftest.cases import rds
from ehca.selftest.upper import traffic
from rds import counter, expecting_flush_of_last_lap, rds_run
from real_driver import LATE_COMPLETION_EVENT, assert_clean
from support import eventually

# The slots of RDS's send ring, by default
SEND_RING = 256


@pytest.fixture
def run(kernel):
    with rds_run(kernel) as run:
        yield run


def connection(guest):
    qp, = (qp for qp in guest.qmp('query-ehca-qps') if qp['type'] == 'rc')
    return qp


def assert_unloads_cleanly(run):
    with expecting_flush_of_last_lap(run.cluster):
        rds.unload(run)
    assert [guest.leaks() for guest in run.guests] == ['', '']
    assert_clean(run.cluster, [LATE_COMPLETION_EVENT])


def test_messages_fill_the_send_ring(run):
    def both_were_full():
        return all(counter(guest, 'ib_tx_ring_full') for guest in run.guests)

    # A vCPU that the host holds up can find the ring emptied each time.
    for _ in range(5):
        rds.run_plan(run, 'messages')
        if both_were_full():
            break
    assert both_were_full()
    assert counter(run.guest, 'conn_reset') == 0
    for guest in run.guests:
        assert int(guest.output(
            'cat /proc/sys/net/rds/ib/max_send_wr')) == SEND_RING
        # Each fragment is one request and one packet.
        assert (traffic(guest, 'sent', 'rc-send', 'packets')
                > 4 * connection(guest)['sq']['slots'])
    assert_unloads_cleanly(run)


def test_messages_after_a_reload(run):
    with expecting_flush_of_last_lap(run.cluster):
        rds.messages(run)
    assert_unloads_cleanly(run)


def test_unload_with_a_send_under_way(run):
    server, client = run.guests
    rds.run_plan(run, 'messages')
    eventually(lambda: connection(client)['sq-posted'], 0)
    server.qmp('ehca-set-link', port=1, up=False)
    client.output('rds-test messages 10.77.0.2 10.77.0.1 '
                  '</dev/null >/dev/null 2>&1 &')
    eventually(lambda: connection(client)['sq-posted'], 1)
    with expecting_flush_of_last_lap(run.cluster):
        client.output('killall rds-test; '
                      'while pidof rds-test; do sleep 0.1; done', 120)
    assert_unloads_cleanly(run)


def test_rdma(run):
    try:
        rds.rdma(run)
    except Error as error:
        if rds.DROPPED_RDMA.explains(str(error)):
            assert_unloads_cleanly(run)
            pytest.xfail('rds_cmsg_rdma_args makes sendmsg drop each RDMA')
        raise
    # RHEL 5 keeps the FMRs of a pool in a plain list, and loses none.
    leaking = [guest for guest in run.guests if guest.leaks()]
    if leaking and rds.transport_module(run.subject) == 'rds_rdma':
        for guest in leaking:
            assert rds.LOST_FMRS.explains(f'left: {guest.leaks()}')
            assert rds.LOST_FMRS.explains(guest.qemu_log)
        pytest.xfail('rds_ib_flush_mr_pool loses an FMR each time')
    assert_unloads_cleanly(run)
