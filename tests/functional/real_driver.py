# SPDX-License-Identifier: GPL-2.0-or-later
"""Queries and assertions on a guest that runs Linux's eHCA driver."""

import contextlib
import dataclasses
import re

import pytest

from ehca import Config, Guest
from ehca.fabric.network import address
from ehca.host import private_folder
from ehca.selftest.case import Run
from ehca.selftest.subject import Skip, Subject

# ib_mad's errors start with 'ib_mad' in Linux 3.6, and 'infiniband' in 4.4.
TROUBLE = re.compile(r'.*(?:EHCA_ERR|ib_mad: |infiniband ehca\d+: |BUG|Oops|'
                     r'Badness|WARNING: (?:at|CPU)).*')
# IPoIB in 2.6.24 asks for an SRQ with 16 SGEs.  The driver refuses, without
# asking the adapter.
IPOIB_SRQ = 'no more than three SGEs supported for SRQ'
# A defect of the driver: ehca_create_ah allocates with GFP_KERNEL, and the
# connection manager calls it under a spinlock.  This matches the heading of
# that report.  Debug options such as lockdep add lines before the call trace.
SLEEPS_IN_CREATE_AH = re.compile(
    r'BUG: sleeping function(?=.*\n(?:(?!.*(?:BUG|Call Trace)).*\n)*'
    r'.*Call Trace.*\n(?:.*\n){1,6}?.*ehca_create_ah)')
# Connected IPoIB has no retries, so a missing ACK ends a QP.  The event that
# says so is also how the driver learns of an SRQ user's last request.
QP_ERROR = re.compile(r'EHCA_ERR:print_error_data QP .*\n'
                      r'(?:.*print_error_data.*\n)+')
# ehca_destroy_cq does not wait for an entry that is still in the EQ, which
# ehca_process_eq then reports and drops.
LATE_COMPLETION_EVENT = re.compile(
    r'EHCA_ERR:\w+ Invalid eqe for non-existing cq')

# The first driver with generate_flush_cqes: 25 lacks it, and 27 has it.
FLUSHES_IN_SOFTWARE = 26

PEER = address(2)


def make_guest(kernel, **options):
    return Guest(Config(kernel=kernel, qemu_args=['-d', 'guest_errors'],
                        **options))


def boot_two_cpus(kernel):
    return make_guest(kernel, cpus=2)


def port_states(guest):
    """Each port's state as the driver reports it, by adapter and port."""
    return re.findall(r': (\w+), LID', guest.output('ibports'))


def resources(guest):
    return [adapter['resources'] for adapter in guest.qmp('query-ehca')]


def interrupts(guest, queue='eq'):
    """How many interrupts of an event queue the two CPUs have taken."""
    line = guest.output(f'grep -w ehca_{queue} /proc/interrupts')
    return sum(map(int, line.split()[1:3]))


def trouble(console):
    """The lines in which the kernel or the driver reports an error."""
    return [line for line in TROUBLE.findall(console) if IPOIB_SRQ not in line]


def assert_no_trouble(guest, console_start=0):
    assert trouble(guest.console[console_start:]) == []
    assert guest.qemu_log == ''
    assert guest.warnings == []


def assert_mads_flow(guest, source, destination, count=3):
    assert f': {count} answered' in guest.output(
        f'mad-ping umad{source} umad{destination} {count}')


def assert_unloads(guest):
    guest.output('rmmod ib_ehca')
    for counts in resources(guest):
        assert counts == dict.fromkeys(counts, 0)


def assert_clean(cluster, expected=()):
    """No node has complained, except as one of these patterns matches."""
    for guest in cluster.guests:
        console = guest.console
        for pattern in SLEEPS_IN_CREATE_AH, *expected:
            console = pattern.sub('', console)
        assert trouble(console) == []
        assert re.findall('EHCA_WARN.*', console) == []
        assert guest.warnings == []
    for machine in *cluster.guests, *cluster.switches:
        assert machine.qemu_log == ''


@contextlib.contextmanager
def skipping():
    """Turn the self-test's Skip into pytest's."""
    try:
        yield
    except Skip as skip:
        pytest.skip(str(skip))


@contextlib.contextmanager
def as_run(cluster):
    """Start a cluster, and wrap it in the Run that self-test cases take."""
    config = dataclasses.replace(cluster.subnet.config, cards={}, kernels={})
    with skipping(), cluster, private_folder() as folder:
        yield Run(Subject(config, folder), cluster, 300)
