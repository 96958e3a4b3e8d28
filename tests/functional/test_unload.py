# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests take turns to unload RDS or IPoIB while traffic flows."""

import os
import re
import sys
import time

import pytest

from ehca import Cluster, Config
from kernels import driver_version
from rds import (SEND_RING, expecting_flush_of_last_lap, rds_cluster,
                 transport_module)
from real_driver import (FLUSHES_IN_SOFTWARE, LATE_COMPLETION_EVENT, QP_ERROR,
                         SERVICES, assert_clean, await_peer, resources,
                         traffic, use_ipoib_mode)
from support import eventually

ROUNDS = int(os.environ.get('EHCA_UNLOADS') or 4)
RDS_FRAGMENT = 4096
# Each way, before an unload.  Every send ring wraps in that many.
LOAD_BYTES = 2 * SEND_RING * RDS_FRAGMENT
DETACHED = '</dev/null >/dev/null 2>&1 &'
# ipoib_ib_dev_stop turns polling off, and ipoib_cm_tx_destroy then waits 5 s
# for the completions of a connection that has failed.
UNPOLLED_SENDS = re.compile(r'timing out; \d+ sends not completed')


@pytest.fixture(autouse=True)
def needs_software_flush(kernel):
    if driver_version(kernel) < FLUSHES_IN_SOFTWARE:
        pytest.skip('this driver does not flush in software')


def turns(cluster, title):
    """The guest that unloads and its peer, for each round."""
    start = time.monotonic()
    for number in range(ROUNDS):
        yield cluster.guests[number % 2], cluster.guests[1 - number % 2]
    print(f'{title}: {ROUNDS} unloads in {time.monotonic() - start:.0f} s',
          file=sys.stderr)


def addresses(cluster, guest):
    """The address of a guest, and that of its peer."""
    number = cluster.guests.index(guest)
    return f'10.77.0.{1 + number}', f'10.77.0.{2 - number}'


def await_load(guest, service):
    def moved():
        return [traffic(guest, way, f'{service}-send')
                for way in ('sent', 'received')]

    before = moved()
    eventually(lambda: all(now - then > LOAD_BYTES
                           for now, then in zip(moved(), before)), True)


def end(program):
    """A command that fails unless the program was still running."""
    return (f'killall {program} && '
            f'while pidof {program} >/dev/null; do sleep 0.01; done')


def queue_pairs(guest):
    return resources(guest)[0]['qp']


@pytest.mark.parametrize('fragments', [1, 16])
def test_rds(kernel, fragments):
    def flood(guest):
        own, other = addresses(cluster, guest)
        guest.output(f'rds-test flood {own} {other} '
                     f'{fragments * RDS_FRAGMENT} {DETACHED}')

    module = transport_module(kernel)
    with (rds_cluster(kernel) as cluster,
          expecting_flush_of_last_lap(cluster, long_messages=fragments > 1)):
        idle = queue_pairs(cluster.guests[0])
        for guest in cluster.guests:
            flood(guest)
        for guest, _ in turns(cluster, f'{kernel.parent.name} RDS, messages '
                              f'of {fragments * RDS_FRAGMENT} bytes'):
            await_load(guest, 'rc')
            # A socket holds the module, so only the peer can go on sending.
            guest.output(f"{end('rds-test')} && rmmod {module}")
            assert queue_pairs(guest) == idle
            guest.output(f'modprobe {module}')
            flood(guest)
        await_load(cluster.guests[0], 'rc')
        assert_clean(cluster, [LATE_COMPLETION_EVENT])


@pytest.mark.parametrize('mode', SERVICES)
def test_ipoib(kernel, mode):
    with Cluster(Config(kernel=kernel,
                        qemu_args=['-d', 'guest_errors'])) as cluster:
        cluster.guests[0].output('rmmod ib_ipoib')
        idle = queue_pairs(cluster.guests[0])
        cluster.guests[0].output('modprobe ib_ipoib')
        use_ipoib_mode(cluster, mode)
        unpolled = 0
        for port, (guest, peer) in enumerate(
                turns(cluster, f'{kernel.parent.name} IPoIB, {mode}'), 5000):
            for each in guest, peer:
                each.output(
                    f'tcp-stream receive {port} {DETACHED} tcp-stream send '
                    f'{addresses(cluster, each)[1]} {port} {1 << 50} '
                    f'{DETACHED}')
            await_load(guest, SERVICES[mode])
            mark = len(guest.console)
            guest.output('rmmod ib_ipoib')
            assert queue_pairs(guest) == idle
            for each in guest, peer:
                each.output(end('tcp-stream'))
            # The new interface has another QP number in its address.
            peer.output('ip neigh flush dev ib0')
            guest.output('modprobe ib_ipoib && start-ipoib')
            await_peer(cluster)
            unpolled += len(UNPOLLED_SENDS.findall(guest.console, mark))
        assert_clean(cluster, [LATE_COMPLETION_EVENT,
                               *[QP_ERROR] * (mode == 'connected')])
        # Any other timeout of IPoIB's means that a flush has not come.
        assert sum(guest.console.count('timing out')
                   for guest in cluster.guests) == unpolled
