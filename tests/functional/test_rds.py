# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's RDS between two guests: messages, RDMA and teardown."""

import re

import pytest

from ehca import Cluster, Config, Kernel
from real_driver import SLEEPS_IN_CREATE_AH, trouble

SKIPPED = 77
RDMA_BYTES = 1073830
MESSAGES = '2007 messages, 1125925 bytes'
# RDS can stall once its send ring has been full, so make the ring hold all the
# messages of a test.
WIDEN_SEND_RING = 'echo 4096 >/proc/sys/net/rds/ib/max_send_wr'
# What the leading and the following side print
LINES = {
    'messages': (f'sent {MESSAGES}\n', f'received {MESSAGES}\n'),
    'rdma': [''.join(f'{verb} 6 RDMA {kind}, {RDMA_BYTES} bytes\n'
                     for kind in ('writes', 'reads'))
             for verb in ('did', 'served')],
}
# The driver flushes both queues at the first error CQE, and so discards the
# other queue's.
DOUBLE_CQE = re.compile(r'EHCA_WARN:\S+ Double cqe')


@pytest.fixture
def cluster(request, kernel):
    in_two_modules = any(kernel.parent.rglob('rds_rdma.ko*'))
    in_one_module = any(b'RDS/IB' in module.read_bytes()
                        for module in kernel.parent.rglob('rds.ko'))
    if not (in_two_modules or in_one_module):
        pytest.skip('this kernel has no module for RDS over InfiniBand')
    config = Config(kernel=kernel, qemu_args=['-d', 'guest_errors'],
                    extra_modules=[] if in_two_modules else ['rds'])
    with Cluster(config) as cluster:
        if not in_two_modules:
            request.applymarker(pytest.mark.xfail(
                strict=True, reason='rds-test does not know the address '
                'family of the RDS that RHEL 5 has from OFED'))
        yield cluster


def rds_modules(guest):
    """The loaded modules of RDS, with the one for InfiniBand first."""
    return re.findall(r'(?m)^(rds|rds_rdma) ',
                      guest.output('cat /proc/modules'))


def run_plan(cluster, plan):
    server, client = cluster.guests
    for guest in cluster.guests:
        guest.output(WIDEN_SEND_RING)
    server.output('rm -f /tmp/out /tmp/status; '
                  f'(rds-test {plan} 10.77.0.1; echo $? >/tmp/status) '
                  '>/tmp/out 2>&1 & '
                  'until [ -s /tmp/out ]; do sleep 0.1; done')
    result = client.run(f'rds-test {plan} 10.77.0.2 10.77.0.1', 300)
    served = server.output('until [ -s /tmp/status ]; do sleep 0.1; done; '
                           'cat /tmp/out /tmp/status', 90)
    if result.status == SKIPPED:
        assert_unloads_cleanly(cluster)
        pytest.skip(result.stderr.strip())
    leads, follows = LINES[plan]
    assert (result.stdout + result.stderr + served
            == f'{leads}{follows}listening\n{follows}{leads}0\n')
    assert result.status == 0


def unload(cluster):
    for guest in cluster.guests:
        guest.output(f"rmmod {' '.join(rds_modules(guest))} ib_ehca")


def assert_unloads_cleanly(cluster, with_sends=False):
    unload(cluster)
    assert_clean(cluster, with_sends)


def assert_clean(cluster, with_sends=False):
    for guest in cluster.guests:
        counts = guest.qmp('query-ehca')[0]['resources']
        assert counts == dict.fromkeys(counts, 0)
    for guest in cluster.guests:
        console = SLEEPS_IN_CREATE_AH.sub('', guest.console)
        assert trouble(console) == []
        if with_sends:
            console = DOUBLE_CQE.sub('', console)
        assert re.findall('EHCA_WARN.*', console) == []
        assert guest.warnings == []
    for machine in *cluster.guests, *cluster.switches:
        assert machine.qemu_log == ''


def test_messages(cluster):
    run_plan(cluster, 'messages')
    assert_unloads_cleanly(cluster)


def test_messages_after_a_reload(cluster):
    run_plan(cluster, 'messages')
    for guest in cluster.guests:
        module = rds_modules(guest)[0]
        guest.output(f'rmmod {module} && modprobe {module}')
    run_plan(cluster, 'messages')
    assert_unloads_cleanly(cluster, with_sends=True)


def test_unload_with_a_send_under_way(cluster):
    def send():
        client.run('timeout 1 rds-test messages 10.77.0.2 10.77.0.1')
    server, client = cluster.guests
    send()
    client.expect('RDS/IB: connected')
    server.qmp('ehca-set-link', port=1, up=False)
    send()
    assert_unloads_cleanly(cluster, with_sends=True)


def test_rdma(request, kernel, cluster):
    run_plan(cluster, 'rdma')
    for guest in cluster.guests:
        sent = guest.qmp('query-ehca-counters')[0]['sent']['opcodes']
        for kind in 'rc-write', 'rc-read':
            assert sum(row['bytes'] for row in sent
                       if row['opcode'].startswith(kind)) > RDMA_BYTES
    unload(cluster)
    for guest in cluster.guests:
        counts = guest.qmp('query-ehca')[0]['resources']
        assert {kind for kind in counts if counts[kind]} <= {'mr', 'memory'}
    # Linux 3.6 gets this far only with the fixes in docs/rds.rst.
    if Kernel(kernel).version >= (3, 7):
        request.applymarker(pytest.mark.xfail(
            raises=AssertionError, strict=True,
            reason="the kernel's rds_ib_flush_mr_pool leaks FMRs"))
    assert_clean(cluster)
