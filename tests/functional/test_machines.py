# SPDX-License-Identifier: GPL-2.0-or-later
"""Real drivers on other adapters and machines; each test has its own boot."""

import pytest

from ehca import Config, Kernel, Machine
from kernels import contains, driver_version
from real_driver import (assert_mads_flow, assert_no_trouble, assert_unloads,
                         make_guest, port_states)
from support import eventually


@pytest.fixture
def boot(kernel, cleanup):
    def boot(**options):
        return cleanup.enter_context(make_guest(kernel, **options))
    return boot


def test_ehca1_and_one_port_together(boot):
    guest = boot(adapters=['model=ehca1', 'ports=1'])
    assert port_states(guest) == ['ACTIVE'] * 3
    adapters = guest.qmp('query-ehca')
    assert [(each['model'], len(each['ports']))
            for each in adapters] == [('ehca1', 2), ('ehca2', 1)]
    guids = guest.output('cat /sys/class/infiniband/*/node_guid')
    assert (sorted(guids.replace(':', '').split())
            == sorted(f"{each['guid']:016x}" for each in adapters))
    for source in range(3):
        assert_mads_flow(guest, source, (source + 1) % 3)
    assert_unloads(guest)
    assert_no_trouble(guest)


def test_width_and_speed(kernel, boot):
    guest = boot(adapters=['width=4x,speed=sdr'])
    rate = guest.output('cat /sys/class/infiniband/ehca0/ports/1/rate')
    # Driver 0015 does not ask: its ehca_query_port always says 12X SDR.
    assert rate.startswith('30 Gb/sec (12X' if driver_version(kernel) == 15
                           else '10 Gb/sec (4X')
    assert_mads_flow(guest, 0, 1)
    assert_no_trouble(guest)


def test_default_cpu_does_not_abort_qemu(kernel, boot):
    if Kernel(kernel).version >= (2, 6, 32):
        guest = boot(cpu='default')
        assert port_states(guest) == ['ACTIVE', 'ACTIVE']
        return
    # Older kernels may crash on this CPU by themselves, but only after they
    # have negotiated their architecture, which is where QEMU could abort.
    with Machine(Config(kernel=kernel, cpu='default')) as machine:
        machine.expect('Linux version|returning from prom', timeout=90)
        assert len(machine.qmp('query-ehca')) == 1


def test_link_raised_after_load(kernel, boot):
    # Without nr_ports=-1, a driver gives up on a port that stays down.
    if not contains(kernel, b'-1: autodetect', 'ib_ehca'):
        pytest.skip('this driver has no nr_ports=-1')

    guest = boot(adapters=['link2=off'], params=['nr_ports=-1'])
    assert port_states(guest) == ['ACTIVE', 'DOWN']

    def qp1_states():
        return sorted(qp['state'] for qp in guest.qmp('query-ehca-qps')
                      if qp.get('special') == 1)
    eventually(qp1_states, ['reset', 'rts'])

    guest.qmp('ehca-set-link', port=2, up=True)
    guest.expect('port 2 is active')
    assert qp1_states() == ['rts', 'rts']
    assert_mads_flow(guest, 0, 1)
    assert_mads_flow(guest, 1, 0)
    assert_unloads(guest)
    assert_no_trouble(guest)
