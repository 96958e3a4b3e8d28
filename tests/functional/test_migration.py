# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration and snapshots of running guests."""

import os
import re
import sys
import time

import pytest

from ehca import Cluster, Config, Error, Machine, Status
from ehca.migration import migrate
from ehca.selftest.cases.ipoib import SERVICES
from real_driver import PEER, QP_ERROR, SLEEPS_IN_CREATE_AH, trouble
from support import eventually, named

MIGRATIONS = int(os.environ.get('EHCA_MIGRATIONS') or 20)
PROGRESS = 1 << 18
CHECKED = ['-d', 'guest_errors']


class TestBuiltin:
    def test_node_moves_while_it_waits_for_its_peer(self):
        with Cluster(Config(qemu_args=[*CHECKED, '-S'])) as cluster:
            early, late = cluster.nodes
            early.qmp('cont')
            early.expect('port 1 is active')
            migrate(early)
            migrate(late)
            assert not late.qmp('query-status')['running']
            late.qmp('cont')
            cluster.wait(120)
            for node in cluster.nodes:
                assert 'data correct' in node.console
                assert node.qemu_log == ''

    def test_node_joins_again_after_its_link_has_trained(self):
        """A switch that notices a migration takes the link down like this."""
        with Cluster(Config(qemu_args=[*CHECKED, '-S'])) as cluster:
            early, late = cluster.nodes
            early.qmp('cont')
            eventually(lambda: early.qmp('query-ehca')[0]['resources'][
                'mcast-attach'], 1)
            for up in False, True:
                early.qmp('ehca-set-link', port=1, up=up)
            late.qmp('cont')
            cluster.wait(30)
            for node in cluster.nodes:
                assert 'data correct' in node.console
                assert node.qemu_log == ''

    def test_refusal_leaves_the_guest_where_it_was(self):
        adapters = ['']
        with Machine(Config(adapters=adapters, qemu_args=['-S'])) as machine:
            adapters[0] = 'max-qp=100'
            with pytest.raises(Error, match='the migration failed'):
                migrate(machine)
            assert "'max-qp' differs" in machine.qemu_log
            machine.qmp('cont')
            assert machine.wait(60) == 0

    def test_capture_is_not_overwritten(self, folder):
        config = Config(capture=folder / 'a.pcap', qemu_args=['-S'])
        with Machine(config) as machine, pytest.raises(Error) as caught:
            migrate(machine)
        assert caught.value.status == Status.USAGE


@pytest.fixture
def boot(newest_kernel, cleanup):
    def boot(mode):
        cluster = cleanup.enter_context(Cluster(
            Config(kernel=newest_kernel, qemu_args=CHECKED), ipoib=mode))
        await_peer(cluster.guests[0])
        return cluster
    return boot


def await_peer(guest):
    guest.output(f'until ping -c 1 -W 1 {PEER}; do sleep 0.1; done', 90)


def assert_clean(cluster):
    for guest in cluster.guests:
        console = QP_ERROR.sub('', SLEEPS_IN_CREATE_AH.sub('', guest.console))
        assert trouble(console) == []
        assert guest.qemu_log == ''


def await_progress(receiver, service):
    def received():
        counters = receiver.qmp('query-ehca-counters')[0]['received']
        return sum(count['bytes'] for count in counters['opcodes']
                   if count['opcode'].lower().startswith(service))
    goal, deadline = received() + PROGRESS, time.monotonic() + 180
    while received() < goal:
        assert time.monotonic() < deadline, 'the transfer stalls'
        time.sleep(0.01)


def monitor(guest, command):
    assert guest.qmp('human-monitor-command', command_line=command) == ''


class TestLinux:
    """These run on the newest kernel."""

    @pytest.mark.parametrize('mode, mover', named({
        'datagram-receiver': ('datagram', 1),
        'connected-sender': ('connected', 0),
    }))
    def test_transfer(self, boot, mode, mover):
        """One TCP connection carries data before and after each migration."""
        cluster = boot(mode)
        one, two = cluster.guests
        two.output('tcp-stream receive 5001 >/tmp/received 2>&1 &')
        sender = one.output(
            f'tcp-stream send {PEER} 5001 {1 << 40} >/dev/null 2>&1 & echo $!')
        for _ in range(MIGRATIONS):
            await_progress(two, SERVICES[mode])
            migrate(cluster.guests[mover])
        await_progress(two, SERVICES[mode])
        one.output(f'kill {sender}')
        received = two.output('until [ -s /tmp/received ]; do sleep 0.1; '
                              'done; cat /tmp/received', 180)
        assert re.search(r'^\d+ bytes, checksum \w{16}$', received)
        size = int(re.match(r'\d+', received)[0])
        assert size > MIGRATIONS * PROGRESS // 2

        # The same stream over loopback must give the same checksum.
        assert received == one.output(
            'ifconfig lo 127.0.0.1 up; '
            'tcp-stream receive 5002 >/dev/null 2>&1 & '
            f'tcp-stream send 127.0.0.1 5002 {size}', 60 + (size >> 20))
        assert_clean(cluster)
        print(f'# {mode}: {MIGRATIONS} migrations, {received.strip()}',
              file=sys.stderr)

    def test_loadvm_sets_the_clock_back_while_the_peer_goes_on(self, boot,
                                                               folder):
        cluster = boot('datagram')
        one = cluster.guests[0]
        image = folder / 'image'
        image.touch()
        one.qmp('blockdev-add', driver='file', node_name='file',
                filename=str(image), cache={'no-flush': True})
        one.qmp('blockdev-create', job_id='format',
                options={'driver': 'qcow2', 'file': 'file', 'size': 0})
        eventually(lambda: one.qmp('query-jobs')[0]['status'], 'concluded')
        one.qmp('job-dismiss', id='format')
        one.qmp('blockdev-add', driver='qcow2', node_name='snapshots',
                file='file')

        monitor(one, 'savevm early')
        one.output(f'touch /tmp/late; ping -c 3 {PEER}')
        monitor(one, 'loadvm early')
        one.output('test ! -e /tmp/late')
        await_peer(one)
        assert_clean(cluster)
