# SPDX-License-Identifier: GPL-2.0-or-later
"""Real drivers on the default adapter, with two CPUs and one shared boot."""

from support import DriverTest, SharedBoot, cases, for_each_kernel

# The oldest drivers word some messages differently, or lack them.
ADAPTER_EVENTS = {
    'mr-table-error': 'MRMWPTE error',
    'port-event': 'Port event',
    'mr-access-error': 'MR access error',
    'eq-error': 'EQ error',
    'key-mismatch': 'P/Q_Key mismatch',
    'sampling-complete': 'Sampling complete',
    'unaffiliated-access-error': 'Unaffiliated access error',
    'path-migration': 'Path migrat(ing|ion error)',
    'trace-stopped': 'Interface trace stopped',
    'first-error-capture': 'First error capture|Unknown identifier: 14 ',
    'adapter-malfunction': 'Adapter malfunction',
    'adapter-trace-stopped': 'Traced stopped',
}
PORT_EVENTS = {
    'port-active': 'port 2 is active',
    'port-down': 'port 2 is inactive',
    'port-disrupted': 'disruptive port 2 configuration change',
    'client-reregister': 'port 2 client reregister|Unknown event code: 34 ',
}
# ib_mad prints the number of the verbs event that its QP gets.
QP_EVENTS = {'comm-established': 4, 'sq-drained': 5}
QP_FATAL = 1


def rows(table):
    return {event: (event, value) for event, value in table.items()}


@for_each_kernel
class Driver(SharedBoot, DriverTest):
    @classmethod
    def tearDownClass(cls):
        if cls.guest:
            cls.guest.close()
            cls.guest = None

    def setUp(self):
        if not self.guest:
            guest = self.make_guest(cpus=2)
            guest.start()
            type(self).guest = guest
        self.start = len(self.guest.console)

    def expect(self, pattern):
        return self.guest.expect(pattern, self.start)

    def inject(self, event, **subject):
        self.guest.qmp('ehca-inject-event', event=event, **subject)

    def find_qp(self, **wanted):
        return next((qp for qp in self.guest.qmp('query-ehca-qps')
                     if wanted.items() <= qp.items()), None)

    def reload(self):
        self.assert_unloads()
        self.guest.output('modprobe ib_ehca && wait-for-ports')
        self.assert_working()

    def assert_working(self):
        self.assertEqual(self.port_states(), ['ACTIVE', 'ACTIVE'])
        self.assert_mads_flow(0, 1)

    def assert_error_data(self, kind, handle):
        self.expect(rf'{kind} 0x\w+ \(resource={handle:x}\) has errors')
        dump = self.expect(r'(?s)error data begin(.*?)error data end')[1]
        self.assertRegex(dump, rf'ofs=0000 \w{{16}} {handle:016x}')

    def assert_taken(self, queue, event, **subject):
        """For events that some drivers handle without a word.

        They do complain of a code or a token that they do not know.
        """
        def interrupts():
            line = self.guest.output(f'grep -w ehca_{queue} /proc/interrupts')
            return sum(map(int, line.split()[1:3]))
        before = interrupts()
        self.inject(event, **subject)
        self.eventually(lambda: interrupts() > before, True)
        self.assert_working()
        self.assertNotRegex(self.guest.console[self.start:], 'Unknown|Invalid')

    # Tests run in the order of their names; this one sees a fresh boot.
    def test_0_boot(self):
        self.assertEqual(self.guest.output('nproc'), '2\n')
        adapter, = self.guest.qmp('query-ehca')
        self.assertEqual(
            self.guest.output('ibports').splitlines(),
            [f"ehca0 port {port['port']}: ACTIVE, LID {port['lid']}"
             for port in adapter['ports']])
        guid = self.guest.output('cat /sys/class/infiniband/ehca0/node_guid')
        self.assertEqual(int(guid.replace(':', ''), 16), adapter['guid'])
        self.assert_no_trouble()

    def test_datagrams_wrap_the_rings(self):
        self.assert_mads_flow(0, 1, 800)
        self.assert_mads_flow(1, 0)
        self.assert_no_trouble(self.start)

    @cases(rows(ADAPTER_EVENTS))
    def test_adapter_event(self, event, message):
        self.inject(event)
        self.expect(message)

    @cases(rows(PORT_EVENTS))
    def test_port_event(self, event, message):
        self.inject(event, port=2)
        self.expect(message)
        if event == 'port-down':
            self.inject('port-active', port=2)
            self.expect('port 2 is active')

    def test_port_event_port_changed(self):
        self.assert_taken('neq', 'port-changed', port=2)

    @cases(rows(QP_EVENTS))
    def test_qp_event(self, event, number):
        self.inject(event, qp=self.find_qp(special=1, port=1)['qp'])
        self.expect(rf'Fatal error \({number}\) on MAD QP \(1\)')
        self.assert_working()

    def test_qp_event_path_migrated(self):
        qp = self.find_qp(special=1, port=1)
        self.assert_taken('eq', 'path-migrated', qp=qp['qp'])

    def test_qp_event_srq_limit(self):
        srq = self.find_qp(type='srq')
        if not srq:
            self.skipTest('nothing in this kernel has made an SRQ')
        self.assert_taken('eq', 'srq-limit', qp=srq['qp'])

    def test_cq_event_completion(self):
        cq = self.guest.qmp('query-ehca-cqs')[0]
        self.assert_taken('eq', 'completion', cq=cq['cq'])

    @cases({'1': ['qp-error'], '2': ['qp-error2']})
    def test_qp_error(self, event):
        qp = self.find_qp(special=1, port=1)
        self.inject(event, qp=qp['qp'])
        self.assert_error_data('QP', qp['handle'])
        self.expect(rf'Fatal error \({QP_FATAL}\) on MAD QP \(1\)')
        self.assertEqual(self.find_qp(qp=qp['qp'])['state'], 'err')
        self.reload()

    @cases({'1': ['cq-error'], '2': ['cq-error2']})
    def test_cq_error(self, event):
        cq = self.guest.qmp('query-ehca-cqs')[0]
        self.inject(event, cq=cq['cq'])
        self.assert_error_data('CQ', cq['handle'])
        self.reload()

    def test_link_down_and_up(self):
        self.guest.qmp('ehca-set-link', port=2, up=False)
        self.expect('port 2 is inactive')
        self.assertEqual(self.port_states(), ['ACTIVE', 'DOWN'])
        self.guest.qmp('ehca-set-link', port=2, up=True)
        self.expect('port 2 is active')
        self.assert_working()
        self.assert_no_trouble(self.start)

    def test_unload_and_reload(self):
        before = self.resources()
        self.assertGreaterEqual(before[0]['qp'], 2)
        self.reload()
        self.assertEqual(self.resources(), before)
        self.assert_no_trouble(self.start)

    def test_reboot(self):
        before = self.resources()
        self.guest.output('touch /tmp/before')
        self.guest.reboot()
        self.assertEqual(self.guest.run('test -e /tmp/before').status, 1)
        self.assertEqual(self.resources(), before)
        self.assert_working()
        self.assert_no_trouble(self.start)
