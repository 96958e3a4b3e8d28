# SPDX-License-Identifier: GPL-2.0-or-later
"""Performance agents, as a program on a real driver reaches them."""

from support import DriverTest, for_each_kernel

# LRH, BTH, DETH, MAD and ICRC
MAD_WORDS = (8 + 12 + 8 + 256 + 4) // 4


@for_each_kernel
class Counters(DriverTest):
    def query(self, arguments):
        lines = self.guest.output(f'port-counters {arguments}').splitlines()
        return {name: int(value) for name, value in map(str.split, lines)}

    def test_agents(self):
        self.guest = self.enterContext(self.make_guest())
        adapter, = self.guest.qmp('query-ehca')
        lid = adapter['ports'][1]['lid']

        # The switch, at LID 1, has the adapter's port 2 on its own port 2.
        self.assertEqual(set(self.query('-c umad0 1 2').values()), {0})
        self.assert_mads_flow(0, 1, 10)
        counters = self.query('umad0 1 2')
        self.assertEqual(counters['PortXmitPkts'], 10)
        self.assertEqual(counters['PortRcvData'], 10 * MAD_WORDS)

        if self.guest.run('grep -qw ehca_process_mad /proc/kallsyms').status:
            self.skipTest('the switch answers; this driver has no redirect')
        self.query(f'-c umad0 {lid} 2')
        self.assert_mads_flow(0, 1, 10)
        counters = self.query(f'umad0 {lid} 2')
        self.assertEqual(counters['RedirectLID'], lid)
        self.assertGreater(counters['RedirectQP'], 1)
        # Also the response to the clearing, the redirect, and two requests
        self.assertEqual(counters['PortXmitPkts'], 12)
        self.assertEqual(counters['PortRcvPkts'], 12)
        self.assertEqual(counters['PortRcvData'], 12 * MAD_WORDS)
        self.assert_no_trouble()
