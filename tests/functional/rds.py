# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests with the kernel's RDS, and the defect that can end them."""

import contextlib
import re

import pytest

from ehca import Cluster, Config, Error, Kernel
from kernels import contains

# The slots of RDS's send ring, by default
SEND_RING = 256
RING_PANIC = re.compile(r'kernel BUG .*ib_ring\.c(?s:.*?)'
                        r'(?:NIP|LR) \[\w+\] \.?rds_ib_ring_free\+')


def transport_module(kernel):
    """The module with RDS over InfiniBand.  RHEL 5 has all of RDS in one."""
    if any(kernel.parent.rglob('rds_rdma.ko*')):
        return 'rds_rdma'
    if not contains(kernel, b'RDS/IB', 'rds'):
        pytest.skip('this kernel has no module for RDS over InfiniBand')
    return 'rds'


def rds_cluster(kernel, **options):
    return Cluster(Config(kernel=kernel, qemu_args=['-d', 'guest_errors'],
                          extra_modules=[transport_module(kernel)], **options))


def counter(guest, name):
    """One of RDS's own counters."""
    lines = guest.output('rds-test counters').splitlines()
    return int(dict(map(str.split, lines))[name])


@contextlib.contextmanager
def expecting_flush_of_last_lap(cluster, long_messages=False):
    """Make the panic of that defect, and nothing else, an expected failure.

    It needs sends under way, and an unsignalled one in the next free slot.
    RHEL 5 and Linux 4.4 signal the last fragment of each message, so there it
    also needs long messages.  The releases between are taken to be like 3.6,
    which signals few sends.
    """
    version = Kernel(cluster.guests[0].config.kernel).version
    exposed = long_messages or (2, 6, 30) <= version < (4, 4)
    try:
        yield
        for guest in cluster.guests:
            guest.check()
    except (Error, AssertionError):
        if exposed and any(RING_PANIC.search(guest.console)
                           for guest in cluster.guests):
            pytest.xfail('generate_flush_cqes flushes unsignalled sends of '
                         'the last lap, and rds_ib_ring_free panics')
        raise
