# SPDX-License-Identifier: GPL-2.0-or-later
"""Real drivers on other adapters and machines; each test has its own boot."""

from ehca import Config, Machine
from support import DriverTest, for_each_kernel


@for_each_kernel
class Machines(DriverTest):
    def boot(self, **options):
        self.guest = self.enterContext(self.make_guest(**options))

    def test_ehca1_and_one_port_together(self):
        self.boot(adapters=['model=ehca1', 'ports=1'])
        self.assertEqual(self.port_states(), ['ACTIVE'] * 3)
        adapters = self.guest.qmp('query-ehca')
        self.assertEqual([(each['model'], len(each['ports']))
                          for each in adapters], [('ehca1', 2), ('ehca2', 1)])
        guids = self.guest.output('cat /sys/class/infiniband/*/node_guid')
        self.assertCountEqual(guids.replace(':', '').split(),
                              [f"{each['guid']:016x}" for each in adapters])
        for source in range(3):
            self.assert_mads_flow(source, (source + 1) % 3)
        self.assert_unloads()
        self.assert_no_trouble()

    def test_default_cpu_does_not_abort_qemu(self):
        config = Config(kernel=self.kernel, cpu='default')
        if config.linux.version >= (2, 6, 32):
            self.boot(cpu='default')
            self.assertEqual(self.port_states(), ['ACTIVE', 'ACTIVE'])
            return
        # These may crash on this CPU by themselves, but only after they have
        # negotiated their architecture, which is where QEMU is at risk.
        with Machine(config) as machine:
            machine.expect('Linux version|returning from prom', timeout=90)
            self.assertEqual(len(machine.qmp('query-ehca')), 1)

    def test_link_raised_after_load(self):
        # Without nr_ports=-1, a driver gives up on a port that stays down.
        with_autodetection = b'-1: autodetect'
        files = [self.kernel, *self.kernel.parent.rglob('ib_ehca.ko')]
        if not any(with_autodetection in file.read_bytes() for file in files):
            self.skipTest('this driver has no nr_ports=-1')

        self.boot(adapters=['link2=off'], params=['nr_ports=-1'])
        self.assertEqual(self.port_states(), ['ACTIVE', 'DOWN'])

        def qp1_states():
            return sorted(qp['state']
                          for qp in self.guest.qmp('query-ehca-qps')
                          if qp.get('special') == 1)
        self.eventually(qp1_states, ['reset', 'rts'])

        self.guest.qmp('ehca-set-link', port=2, up=True)
        self.guest.expect('port 2 is active')
        self.assertEqual(qp1_states(), ['rts', 'rts'])
        self.assert_mads_flow(0, 1)
        self.assert_mads_flow(1, 0)
        self.assert_unloads()
        self.assert_no_trouble()
