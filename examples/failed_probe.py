# SPDX-License-Identifier: GPL-2.0-or-later
"""An example of a driver test: KERNEL=vmlinux python3 failed_probe.py"""

import os
import unittest

from ehca import Config, Guest


class FailedProbe(unittest.TestCase):
    def test_leaves_nothing_behind(self) -> None:
        config = Config(kernel=os.environ['KERNEL'], load_modules=False)
        with Guest(config) as guest:
            guest.arm('hcall=H_ALLOC_RESOURCE,type=eq,status=H_HARDWARE')
            guest.run('modprobe ib_ehca')
            self.assertIn('Cannot create EQ', guest.output('dmesg'))
            self.assertEqual(guest.leaks(), '')


if __name__ == '__main__':
    unittest.main()
