# SPDX-License-Identifier: GPL-2.0-or-later
"""Performance agents, as a program on a real driver reaches them."""

import pytest

from real_driver import assert_mads_flow, assert_no_trouble, make_guest

# LRH, BTH, DETH, MAD and ICRC
MAD_WORDS = (8 + 12 + 8 + 256 + 4) // 4


def query(guest, arguments):
    lines = guest.output(f'port-counters {arguments}').splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


def test_agents(kernel, cleanup):
    guest = cleanup.enter_context(make_guest(kernel))
    adapter, = guest.qmp('query-ehca')
    lid = adapter['ports'][1]['lid']

    # The switch, at LID 1, has the adapter's port 2 on its own port 2.
    assert set(query(guest, '-c umad0 1 2').values()) == {0}
    assert_mads_flow(guest, 0, 1, 10)
    counters = query(guest, 'umad0 1 2')
    assert counters['PortXmitPkts'] == 10
    assert counters['PortRcvData'] == 10 * MAD_WORDS

    if guest.run('grep -qw ehca_process_mad /proc/kallsyms').status:
        pytest.skip('the switch answers; this driver has no redirect')
    query(guest, f'-c umad0 {lid} 2')
    assert_mads_flow(guest, 0, 1, 10)
    counters = query(guest, f'umad0 {lid} 2')
    assert counters['RedirectLID'] == lid
    assert counters['RedirectQP'] > 1
    # The port has also sent the response to the clearing and the redirect, and
    # received two requests.
    assert counters['PortXmitPkts'] == 12
    assert counters['PortRcvPkts'] == 12
    assert counters['PortRcvData'] == 12 * MAD_WORDS
    assert_no_trouble(guest)
