# SPDX-License-Identifier: GPL-2.0-or-later
"""The check of includes refuses what it should.  scripts/lint runs this."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parents[2] / 'scripts/check_includes.py'

HEADERS = [
    'guest/lib/hca.h', 'hw/ppc/hcall/hcall.h', 'hw/rdma/ehca/debug/debug.h',
    'hw/rdma/ehca/state.h', 'hw/rdma/fabric/device.h',
    'hw/rdma/ipath/debug/debug.h', 'hw/rdma/ipath/state.h',
    *(f'include/hw/rdma/{name}.h' for name in [
        'debug/fault', 'debug/hooks', 'ehca/ehca', 'ehca/hooks',
        'fabric/attach', 'fabric/sm', 'ib/agent/agent', 'ib/core/port',
        'ib/transport/qp']),
]
FUNCTIONS = {'hw/rdma/ehca/table.c': 'void *ehca_low(void)',
             'hw/rdma/ehca/device.c': 'void ehca_high(void)',
             'hw/rdma/ipath/device.c': 'void ipath_high(void)'}

# A file, a line, and words of the complaint, if one is due
CASES = [
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/ehca/ehca.h"', None),
    ('hw/ppc/hcall/a.c', '#include "hw/ppc/spapr.h"', None),
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/fabric/attach.h"', 'the hcalls'),
    ('hw/ppc/hcall/a.c', 'x = ldq_be_phys(as, 0);', 'guest memory'),
    ('hw/rdma/ehca/qp.c', '#include "hw/rdma/ib/transport/qp.h"', None),
    ('hw/rdma/ehca/qp.c', '#include "hw/rdma/fabric/attach.h"', None),
    ('hw/rdma/ehca/qp.c', '#include "hw/rdma/fabric/sm.h"', 'attach.h'),
    ('hw/rdma/ehca/qp.c', '#include "../fabric/device.h"', 'attach.h'),
    ('hw/rdma/ehca/qp.c', '#include "hw/ppc/spapr.h"', 'sPAPR'),
    ('hw/rdma/ehca/qp.c', '#include "exec/ram_addr.h"', 'guest memory'),
    ('hw/rdma/ehca/qp.c', 'address_space_write(as, 0);', 'guest memory'),
    ('hw/rdma/ehca/qp.c', '#include "../../../guest/lib/hca.h"', 'a guest'),
    ('hw/rdma/ehca/dma.c', '#include "exec/ram_addr.h"', None),
    ('hw/rdma/ehca/dma.c', 'address_space_write(as, 0);', None),
    ('hw/rdma/ehca/spapr.c', '#include "hw/ppc/spapr.h"', None),
    ('hw/rdma/ehca/spapr.c', '#include "hw/ppc/hcall/hcall.h"', 'no hcall'),
    ('hw/rdma/fabric/a.c', '#include "hw/rdma/ib/transport/qp.h"', None),
    ('hw/rdma/fabric/b/a.c', '#include "hw/rdma/ehca/ehca.h"', 'no adapter'),
    ('hw/rdma/ib/a.c', '#include "qemu/timer.h"', None),
    ('hw/rdma/ib/a.c', '#include "hw/rdma/fabric/sm.h"', 'ib/ knows'),
    ('hw/rdma/ib/a.c', '#  include <hw/qdev-core.h>', 'ib/ knows'),
    ('include/hw/rdma/ib/a.h', '#include "exec/memory.h"', 'ib/ knows'),
    ('include/hw/rdma/ib/a.h', '#include "../ehca/ehca.h"', 'ib/ knows'),
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/ehca/hooks.h"', None),
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/ehca/state.h"', 'public'),
    ('hw/ppc/hcall/a.c', '#include "hw/rdma/debug/fault.h"', 'public'),
    ('hw/ppc/hcall/a.c', 'const EhcaQp *qp;', None),
    ('hw/ppc/hcall/a.c', 'EhcaQp *qp;', 'write none'),
    ('hw/ppc/hcall/a.c', '((IbPort *)p)->lid = 0;', 'write none'),
    ('include/hw/rdma/ehca/a.h', '#include "hw/rdma/ehca/state.h"', 'private'),
    ('hw/rdma/ehca/qp.c', '#include "debug/debug.h"', 'hooks'),
    ('hw/rdma/ehca/qp.c', '#include "hw/rdma/debug/fault.h"', 'hooks'),
    ('hw/rdma/ehca/qp.c', '#include "qapi/qapi-events-ehca-debug.h"', 'hooks'),
    ('hw/rdma/ehca/qp.c', '#include "qapi/qapi-types-ehca.h"', None),
    ('hw/rdma/ehca/qp.c', '    ehca_low();', None),
    ('hw/rdma/ehca/qp.c', '    ehca_high();', 'device.c comes later'),
    ('hw/rdma/ehca/debug/a.c', '#include "hw/rdma/debug/fault.h"', None),
    ('hw/rdma/fabric/a.c', '#include "hw/rdma/debug/hooks.h"', None),
    ('hw/rdma/fabric/a.c', '#include "hw/rdma/debug/fault.h"', 'hooks'),
    ('hw/rdma/fabric/a.c', '#include "qapi/qapi-types-ehca.h"', 'no adapter'),
    ('hw/rdma/debug/a.c', '#include "qapi/qapi-types-infiniband.h"', None),
    ('hw/rdma/debug/a.c', '#include "qapi/qapi-types-ehca.h"', 'no adapter'),
    ('hw/rdma/debug/a.c', '#include "hw/rdma/ehca/ehca.h"', 'no adapter'),
    ('hw/rdma/ib/core/a.c', '#include "hw/rdma/debug/hooks.h"', 'ib/ knows'),
    ('hw/rdma/ib/core/a.c', '#include "qapi/qapi-types-infiniband.h"',
     'ib/ knows'),
    ('hw/rdma/ib/core/a.c', '#include "hw/rdma/ib/agent/agent.h"',
     'link layer'),
    ('hw/rdma/ib/agent/a.c', '#include "hw/rdma/ib/core/port.h"', None),
    ('hw/rdma/ib/agent/a.c', '#include "hw/rdma/ib/transport/qp.h"',
     'agents know'),
    ('hw/rdma/ib/transport/a.c', '#include "hw/rdma/ib/agent/agent.h"',
     'no agent'),
    ('hw/rdma/ipath/send.c', '#include "debug/debug.h"', 'hooks'),
    ('hw/rdma/ipath/send.c', '#include "hw/rdma/debug/fault.h"', 'hooks'),
    ('hw/rdma/ipath/send.c', '#include "hw/rdma/fabric/sm.h"', 'attach.h'),
    ('hw/rdma/ipath/send.c', '#include "hw/rdma/ehca/ehca.h"', 'each other'),
    ('hw/rdma/ipath/send.c', '#include "hw/rdma/ib/agent/agent.h"', 'guest'),
    ('hw/rdma/ipath/send.c', 'pci_dma_write(pci, 0);', 'guest memory'),
    ('hw/rdma/ipath/send.c', '    ipath_high();', 'device.c comes later'),
    ('hw/rdma/ipath/dma.c', 'dma_memory_write(as, 0);', None),
    ('hw/rdma/ipath/debug/a.c', '#include "hw/rdma/debug/fault.h"', None),
    ('hw/rdma/ehca/qp.c', '#include "hw/rdma/ipath/state.h"', 'each other'),
    ('hw/rdma/debug/a.c', '#include "hw/rdma/ipath/state.h"', 'no adapter'),
    ('hw/rdma/fabric/a.c', '#include "qapi/qapi-types-ipath.h"', 'no adapter'),
    ('tests/qtest/ipath/a.c', '#include "hw/rdma/ipath/state.h"', 'the model'),
    ('guest/lib/a.c', '#include "hca.h"', None),
    ('guest/lib/a.c', '#include "hw/rdma/ehca/ehca.h"', 'the model'),
]


class Includes(unittest.TestCase):
    def test_rules(self):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in HEADERS + [case[0] for case in CASES]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        for name, definition in FUNCTIONS.items():
            (root / name).write_text(definition)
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
