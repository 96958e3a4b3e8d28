# SPDX-License-Identifier: GPL-2.0-or-later
"""Faults that real hardware had, on the drivers that were taught to survive.

Each kernel boots once, with two CPUs.
"""

import re

from support import DriverTest, driver_version, for_each_kernel

# The driver of Linux 3.6 has all of the fixes, and that of 2.6.24 has none.
LATER = 29

# The upper half of an eHCA2's capabilities: SRQs and small queues only
WITHOUT_BIT_19 = 'hcall=H_QUERY_HCA,set=block+0xd8,value=0x00042000'
PINGPONG = 'ehca-pingpong --size 64 --count 2 --depth 2 --wait event'


@for_each_kernel
class Recovery(DriverTest):
    @classmethod
    def setUpClass(cls):
        if driver_version(cls.kernel) >= LATER:
            cls.guest = cls.enterClassContext(cls.make_guest(cpus=2))

    def setUp(self):
        if not self.guest:
            self.skipTest('the driver predates these fixes')
        self.start = len(self.guest.console)
        self.held = self.resources()

    def arm(self, spec):
        fault = self.guest.qmp('ehca-add-fault', spec=spec)['id']
        self.addCleanup(self.guest.qmp, 'ehca-remove-fault', id=fault)
        return fault

    def fault(self, number):
        return next(fault for fault in self.guest.qmp('query-ehca-faults')
                    if fault['id'] == number)

    def history(self):
        return self.guest.qmp('query-ehca-history')

    def interrupts(self):
        line = self.guest.output('grep -w ehca_eq /proc/interrupts')
        return sum(map(int, line.split()[1:3]))

    def assert_healthy(self):
        self.assert_mads_flow(0, 1)
        self.assertEqual(self.resources(), self.held)
        self.assert_no_trouble(self.start)

    def test_lost_interrupts(self):
        before = self.interrupts()
        lost = self.arm('irq=lost,type=eq')
        self.assert_mads_flow(0, 1, 1)
        self.assertGreater(self.fault(lost)['hits'], 1)
        self.assertEqual(self.interrupts(), before)

        # The poll has ended interrupts that it never accepted.
        self.doCleanups()
        self.assert_healthy()
        self.assertGreater(self.interrupts(), before)

    def test_duplicate_cqe(self):
        qp, = (qp['qp'] for qp in self.guest.qmp('query-ehca-qps')
               if (qp.get('special'), qp['port']) == (1, 1))
        doubled = self.arm(f'cqe=duplicate,queue=send,qp={qp},count=1')
        # ib_mad would free a request twice if it heard of it twice.
        self.assert_healthy()
        self.assertEqual(self.fault(doubled)['hits'], 1)
        self.guest.expect('Double cqe', self.start)
        self.assertEqual(re.findall(r'Double cqe on qp_num=(\w+)',
                                    self.guest.console[self.start:]),
                         [hex(qp)])

    def test_event_races_with_destroy(self):
        self.assertEqual(self.guest.output('nproc'), '2\n')
        raced = self.arm('event=qp-error,on=H_FREE_RESOURCE,type=qp,count=99')
        # The driver reuses a token at once, and would take a late event for
        # the next QP's.  So each pair of QPs gets a command of its own.
        for cpus in 7 * (1, 2):
            before = self.interrupts()
            # Polling leaves the interrupts to these events.
            self.guest.output(f'taskset {cpus} {PINGPONG} --wait poll rc-send')
            self.eventually(lambda: self.interrupts() > before, True)
        self.assertEqual(self.fault(raced)['hits'], 2 * 2 * 7)
        self.assertIn('qp-error', [entry['name'] for entry in self.history()])
        self.assert_healthy()

    def test_long_busy_allocation(self):
        def reload():
            self.assert_unloads()
            self.guest.output('modprobe ib_ehca && wait-for-ports')
            return self.guest.output(
                'cat /sys/module/ib_ehca/parameters/lock_hcalls')

        self.assertEqual(reload(), '0\n')
        self.arm(WITHOUT_BIT_19)
        self.assertEqual(reload(), '1\n')

        busy = self.arm('hcall=H_ALLOC_RESOURCE,type=qp,status=long-busy,'
                        'count=4')
        self.guest.output(f'{PINGPONG} rc-send')
        fault = self.fault(busy)
        self.assertEqual((fault['hits'], fault['matches']), (4, 4 + 2))
        # A refused call that had allocated would have left a QP behind.
        self.assert_healthy()
        self.doCleanups()
        reload()
