# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests with the kernel's RDS, and the defect that can end them."""

import contextlib

import pytest

from ehca import Cluster, Config, Error, Kernel
from ehca.host import private_folder
from ehca.selftest.cases.rds import LAST_LAP, transport_module
from ehca.selftest.subject import Subject
from real_driver import as_run, skipping


def rds_run(kernel):
    with skipping(), private_folder() as folder:
        module = transport_module(Subject(Config(kernel=kernel), folder))
    return as_run(Cluster(Config(kernel=kernel, extra_modules=[module],
                                 qemu_args=['-d', 'guest_errors'])))


def counter(guest, name):
    """One of RDS's own counters."""
    lines = guest.output('rds-test counters').splitlines()
    return int(dict(map(str.split, lines))[name])


@contextlib.contextmanager
def expecting_flush_of_last_lap(cluster, long_messages=False):
    """Expect the panic of "Flush of the last lap" in docs/defects.rst.

    The panic needs sends in flight and an unsignalled one in the next free
    slot.  RHEL 5 and Linux 4.4 signal the last fragment of each message, so
    there it also needs long messages.  The releases between are taken to be
    like 3.6, which signals few sends.
    """
    version = Kernel(cluster.guests[0].config.kernel).version
    exposed = long_messages or (2, 6, 30) <= version < (4, 4)
    try:
        yield
        for guest in cluster.guests:
            guest.check()
    except (Error, AssertionError):
        if exposed and any(LAST_LAP.explains(guest.console)
                           for guest in cluster.guests):
            pytest.xfail('generate_flush_cqes flushes unsignalled sends of '
                         'the last lap, and rds_ib_ring_free panics')
        raise
