# SPDX-License-Identifier: GPL-2.0-or-later
"""The check of includes refuses what it should.  scripts/lint runs this."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parents[2] / 'scripts/check_includes.py'

HEADERS = ['hw/ppc/hcall/hcall.h', 'hw/rdma/fabric/device.h',
           'include/hw/rdma/ehca/ehca.h', 'include/hw/rdma/fabric/attach.h',
           'include/hw/rdma/fabric/sm.h', 'include/hw/rdma/ib/qp.h',
           'guest/lib/hca.h']

# A file, a line, and words of the complaint, if one is due
CASES = [
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/ehca/ehca.h"', None),
    ('hw/ppc/hcall/a.c', '#include "hw/ppc/spapr.h"', None),
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/fabric/attach.h"', 'the hcalls'),
    ('hw/ppc/hcall/a.c', 'x = ldq_be_phys(as, 0);', 'guest memory'),
    ('hw/rdma/ehca/a.c', '#include "hw/rdma/ib/qp.h"', None),
    ('hw/rdma/ehca/a.c', '#include "hw/rdma/fabric/attach.h"', None),
    ('hw/rdma/ehca/a.c', '#include "hw/rdma/fabric/sm.h"', 'attach.h'),
    ('hw/rdma/ehca/a.c', '#include "../fabric/device.h"', 'attach.h'),
    ('hw/rdma/ehca/a.c', '#include "hw/ppc/spapr.h"', 'sPAPR'),
    ('hw/rdma/ehca/a.c', '#include "exec/ram_addr.h"', 'guest memory'),
    ('hw/rdma/ehca/a.c', 'address_space_write(as, 0);', 'guest memory'),
    ('hw/rdma/ehca/a.c', '#include "../../../guest/lib/hca.h"', 'a guest'),
    ('hw/rdma/ehca/dma.c', '#include "exec/ram_addr.h"', None),
    ('hw/rdma/ehca/dma.c', 'address_space_write(as, 0);', None),
    ('hw/rdma/ehca/spapr.c', '#include "hw/ppc/spapr.h"', None),
    ('hw/rdma/ehca/spapr.c', '#include "hw/ppc/hcall/hcall.h"', 'no hcall'),
    ('hw/rdma/fabric/a.c', '#include "hw/rdma/ib/qp.h"', None),
    ('hw/rdma/fabric/b/a.c', '#include "hw/rdma/ehca/ehca.h"', 'no adapter'),
    ('hw/rdma/ib/a.c', '#include "qemu/timer.h"', None),
    ('hw/rdma/ib/a.c', '#include "hw/rdma/fabric/sm.h"', 'ib/ knows'),
    ('hw/rdma/ib/a.c', '#  include <hw/qdev-core.h>', 'ib/ knows'),
    ('include/hw/rdma/ib/a.h', '#include "exec/memory.h"', 'ib/ knows'),
    ('include/hw/rdma/ib/a.h', '#include "../ehca/ehca.h"', 'ib/ knows'),
    ('guest/lib/a.c', '#include "hca.h"', None),
    ('guest/lib/a.c', '#include "hw/rdma/ehca/ehca.h"', 'the model'),
]


class Includes(unittest.TestCase):
    def test_rules(self):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in HEADERS + [case[0] for case in CASES]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        for name, line, words in CASES:
            with self.subTest(file=name, line=line):
                (root / name).write_text(f'\n{line}\n')
                result = subprocess.run([sys.executable, CHECK, name],
                                        cwd=root, text=True,
                                        capture_output=True)
                self.assertEqual(result.returncode, 1 if words else 0)
                self.assertRegex(result.stdout,
                                 f'^{name}:2: .*{words}' if words else '^$')


if __name__ == '__main__':
    unittest.main()
