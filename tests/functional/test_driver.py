# SPDX-License-Identifier: GPL-2.0-or-later
"""Real drivers on the default adapter, with two CPUs and one shared boot."""

import re

import pytest

from ehca.selftest.cases.events import (ADAPTER_EVENTS, PORT_EVENTS, QP_EVENTS,
                                        QP_FATAL)
from kernels import EVENTS, driver_version
from real_driver import (assert_mads_flow, assert_no_trouble, assert_unloads,
                         boot_two_cpus, interrupts, port_states, resources)
from support import eventually


@pytest.fixture
def guest(shared_boot):
    return shared_boot(boot_two_cpus)


@pytest.fixture
def expect(guest, console_start):
    def expect(pattern):
        return guest.expect(pattern, console_start)
    return expect


def inject(guest, event, **subject):
    guest.qmp('ehca-inject-event', event=event, **subject)


def find_qp(guest, **wanted):
    return next((qp for qp in guest.qmp('query-ehca-qps')
                 if wanted.items() <= qp.items()), None)


def reload(guest):
    assert_unloads(guest)
    guest.output('modprobe ib_ehca && wait-for-ports')
    assert_working(guest)


def assert_working(guest):
    assert port_states(guest) == ['ACTIVE', 'ACTIVE']
    assert_mads_flow(guest, 0, 1)


def assert_error_data(expect, kind, handle):
    expect(rf'{kind} 0x\w+ \(resource={handle:x}\) has errors')
    dump = expect(r'(?s)error data begin(.*?)error data end')[1]
    assert re.search(rf'ofs=0000 \w{{16}} {handle:016x}', dump)


def assert_handled(guest, console_start, queue, event, **subject):
    """Inject an event that some drivers handle with no message.

    The drivers do report an event code or a token that they do not know.
    """
    before = interrupts(guest, queue)
    inject(guest, event, **subject)
    eventually(lambda: interrupts(guest, queue) > before, True)
    assert_working(guest)
    assert not re.search('Unknown|Invalid', guest.console[console_start:])


# This test comes first, so that it sees a fresh boot.
def test_boot(guest):
    assert guest.output('nproc') == '2\n'
    adapter, = guest.qmp('query-ehca')
    assert (guest.output('ibports').splitlines()
            == [f"ehca0 port {port['port']}: ACTIVE, LID {port['lid']}"
                for port in adapter['ports']])
    guid = guest.output('cat /sys/class/infiniband/ehca0/node_guid')
    assert int(guid.replace(':', ''), 16) == adapter['guid']
    assert_no_trouble(guest)


def test_mode_of_events(guest):
    assert guest.qmp('qom-get', path='ehca0', property='events') == (
        EVENTS or 'pulse')


def test_ram_is_registered_in_the_largest_pages(kernel, guest):
    ram = max(guest.qmp('query-ehca-mrs'), key=lambda mr: mr['length'])
    assert ram['page-size'] == (4096 if driver_version(kernel) == 15
                                else 16 << 20)


def test_datagrams_wrap_the_rings(guest, console_start):
    assert_mads_flow(guest, 0, 1, 800)
    assert_mads_flow(guest, 1, 0)
    assert_no_trouble(guest, console_start)


@pytest.mark.parametrize('event', ADAPTER_EVENTS)
def test_adapter_event(guest, expect, event):
    inject(guest, event)
    expect(ADAPTER_EVENTS[event])


@pytest.mark.parametrize('event', PORT_EVENTS)
def test_port_event(guest, expect, event):
    inject(guest, event, port=2)
    expect(PORT_EVENTS[event])
    if event == 'port-down':
        inject(guest, 'port-active', port=2)
        expect('port 2 is active')


def test_port_event_port_changed(guest, console_start):
    assert_handled(guest, console_start, 'neq', 'port-changed', port=2)


@pytest.mark.parametrize('event', QP_EVENTS)
def test_qp_event(guest, expect, event):
    inject(guest, event, qp=find_qp(guest, special=1, port=1)['qp'])
    expect(rf'Fatal error \({QP_EVENTS[event]}\) on MAD QP \(1\)')
    assert_working(guest)


def test_qp_event_path_migrated(guest, console_start):
    qp = find_qp(guest, special=1, port=1)
    assert_handled(guest, console_start, 'eq', 'path-migrated', qp=qp['qp'])


def test_qp_event_srq_limit(guest, console_start):
    srq = find_qp(guest, type='srq')
    if not srq:
        pytest.skip('nothing in this kernel has made an SRQ')
    assert_handled(guest, console_start, 'eq', 'srq-limit', qp=srq['qp'])


def test_cq_event_completion(guest, console_start):
    cq = guest.qmp('query-ehca-cqs')[0]
    assert_handled(guest, console_start, 'eq', 'completion', cq=cq['cq'])


@pytest.mark.parametrize('event', ['qp-error', 'qp-error2'])
def test_qp_error(guest, expect, event):
    qp = find_qp(guest, special=1, port=1)
    inject(guest, event, qp=qp['qp'])
    assert_error_data(expect, 'QP', qp['handle'])
    expect(rf'Fatal error \({QP_FATAL}\) on MAD QP \(1\)')
    assert find_qp(guest, qp=qp['qp'])['state'] == 'err'
    reload(guest)


@pytest.mark.parametrize('event', ['cq-error', 'cq-error2'])
def test_cq_error(guest, expect, event):
    cq = guest.qmp('query-ehca-cqs')[0]
    inject(guest, event, cq=cq['cq'])
    assert_error_data(expect, 'CQ', cq['handle'])
    reload(guest)


def test_link_down_and_up(guest, expect, console_start):
    guest.qmp('ehca-set-link', port=2, up=False)
    expect('port 2 is inactive')
    assert port_states(guest) == ['ACTIVE', 'DOWN']
    guest.qmp('ehca-set-link', port=2, up=True)
    expect('port 2 is active')
    assert_working(guest)
    assert_no_trouble(guest, console_start)


def test_unload_and_reload(guest, console_start):
    before = resources(guest)
    assert before[0]['qp'] >= 2
    reload(guest)
    assert resources(guest) == before
    assert_no_trouble(guest, console_start)


def test_reboot(guest, console_start):
    before = resources(guest)
    guest.output('touch /tmp/before')
    guest.reboot()
    assert guest.run('test -e /tmp/before').status == 1
    assert resources(guest) == before
    assert_working(guest)
    assert_no_trouble(guest, console_start)
