# SPDX-License-Identifier: GPL-2.0-or-later
"""Faults that real hardware had, on the drivers that recover from them.

Each kernel boots once, with two CPUs.
"""

import re

import pytest

from kernels import driver_version
from real_driver import (assert_mads_flow, assert_no_trouble, assert_unloads,
                         boot_two_cpus, interrupts, resources, trouble)
from support import eventually

# The driver of RHEL 5.7 has all but one of the fixes, and that of 2.6.24 none.
FIXED_VERSION = 27
# The first driver that reads capability bit 19 right, and then does not lock
# around its hcalls
DROPS_ITS_LOCK = 29

# The upper half of an eHCA2's capabilities: SRQs and small queues only
WITHOUT_BIT_19 = 'hcall=H_QUERY_HCA,set=block+0xd8,value=0x00042000'
PINGPONG = 'ehca-pingpong --size 64 --count 2 --depth 2 --wait event'
# The driver asks for the error data of a QP that has not failed, or that has
# its token but no handle yet.
EVENT_FOR_NEXT_QP = re.compile(
    r'EHCA_ERR:ehca_plpar_hcall_norets opcode=1b4 .*\n.*EHCA_ERR:'
    r'ehca_error_data (No error data is available|Error data .*: 0\b)')
NO_SUCH_QP = re.compile(r'.*H_ERROR_DATA.*\n(?:  .*\n)*')


@pytest.fixture
def guest(kernel, shared_boot):
    if driver_version(kernel) < FIXED_VERSION:
        pytest.skip('the driver predates these fixes')
    return shared_boot(boot_two_cpus)


@pytest.fixture
def allocated(guest):
    """The adapter's resources before the test."""
    return resources(guest)


@pytest.fixture
def arm(guest, cleanup):
    def arm(spec):
        """Add a fault until the test ends, and return its ID."""
        fault = guest.qmp('ehca-add-fault', spec=spec)['id']
        cleanup.callback(guest.qmp, 'ehca-remove-fault', id=fault)
        return fault
    return arm


def query_fault(guest, number):
    return next(fault for fault in guest.qmp('query-ehca-faults')
                if fault['id'] == number)


def history(guest):
    return guest.qmp('query-ehca-history')


@pytest.fixture
def assert_healthy(guest, allocated, console_start):
    def assert_healthy():
        assert_mads_flow(guest, 0, 1)
        assert resources(guest) == allocated
        assert_no_trouble(guest, console_start)
    return assert_healthy


def test_lost_interrupts(guest, arm, assert_healthy, cleanup):
    before = interrupts(guest)
    lost = arm('irq=lost,type=eq')
    assert_mads_flow(guest, 0, 1, 1)
    assert query_fault(guest, lost)['hits'] > 1
    assert interrupts(guest) == before

    # ehca_process_eq, called from the timer ehca_poll_eqs, has sent EOIs for
    # interrupts that no CPU accepted.  Interrupts must still work afterwards.
    cleanup.close()   # removes the fault
    assert_healthy()
    assert interrupts(guest) > before


def test_duplicate_cqe(guest, arm, assert_healthy, console_start):
    qp, = (qp['qp'] for qp in guest.qmp('query-ehca-qps')
           if (qp.get('special'), qp['port']) == (1, 1))
    doubled = arm(f'cqe=duplicate,queue=send,qp={qp},count=1')
    # ib_mad would free a request twice if it saw its completion twice.
    assert_healthy()
    assert query_fault(guest, doubled)['hits'] == 1
    guest.expect('Double cqe', console_start)
    assert re.findall(r'Double cqe on qp_num=(\w+)',
                      guest.console[console_start:]) == [hex(qp)]


def test_event_races_with_destroy(guest, arm, allocated, console_start):
    assert guest.output('nproc') == '2\n'
    raced = arm('event=qp-error,on=H_FREE_RESOURCE,type=qp,count=99')
    # One command makes seven pairs of QPs, each with the tokens of the last.
    for cpus in 1, 2:
        before = interrupts(guest)
        # With --wait poll, only the injected events cause interrupts.
        guest.output(f'taskset {cpus} {PINGPONG} --wait poll rc')
        eventually(lambda: interrupts(guest) > before, True)
    assert query_fault(guest, raced)['hits'] == 2 * 2 * 7
    assert 'qp-error' in [entry['name'] for entry in history(guest)]
    assert_mads_flow(guest, 0, 1)
    assert resources(guest) == allocated
    console, misdirected = EVENT_FOR_NEXT_QP.subn(
        '', guest.console[console_start:])
    assert trouble(console) == []
    assert guest.warnings == []
    assert NO_SUCH_QP.sub('', guest.qemu_log) == ''
    if misdirected:
        pytest.xfail('qp_event_callback gave a late event to the next QP with '
                     'its token')


def test_long_busy_allocation(kernel, guest, arm, assert_healthy, cleanup):
    if driver_version(kernel) < DROPS_ITS_LOCK:
        pytest.skip('this driver misreads capability bit 19, and always locks')

    def reload():
        assert_unloads(guest)
        guest.output('modprobe ib_ehca && wait-for-ports')
        return guest.output('cat /sys/module/ib_ehca/parameters/lock_hcalls')

    assert reload() == '0\n'
    arm(WITHOUT_BIT_19)
    assert reload() == '1\n'

    busy = arm('hcall=H_ALLOC_RESOURCE,type=qp,status=long-busy,count=4')
    guest.output(f'{PINGPONG} rc-send')
    fault = query_fault(guest, busy)
    assert (fault['hits'], fault['matches']) == (4, 4 + 2)
    # A refused call that had allocated would have left a QP behind.
    assert_healthy()
    cleanup.close()   # removes the faults
    reload()
