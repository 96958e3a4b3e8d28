# SPDX-License-Identifier: GPL-2.0-or-later
"""The user's kernels in EHCA_KERNELS.  The benchmarks use them too."""

import os
import re
import shutil
from pathlib import Path

KERNEL_FOLDER = Path(os.environ.get('EHCA_KERNELS')
                     or '~/.cache/ehca/kernels').expanduser()
KERNELS = sorted(KERNEL_FOLDER.absolute().glob('*/vmlinux'))
# meson.build runs the tests of the drivers once more with 'latched'.
EVENTS = os.environ.get('EHCA_TEST_EVENTS') or None


def driver_version(kernel):
    """The number in the version of a kernel's driver; 0 if it is built in."""
    module = min(kernel.parent.rglob('ib_ehca.ko'), default=None)
    found = module and re.search(rb'\0version=[A-Z_]*(\d+)',
                                 module.read_bytes())
    return int(found[1]) if found else 0


def infinipath_driver(kernel):
    """The name of a kernel's module for the InfiniPath, or None."""
    return next((name for name in ('ib_qib', 'ib_ipath')
                 if any(kernel.parent.rglob(f'{name}.ko'))), None)


def contains(kernel, text, module=None):
    """Whether a string is in a kernel's image, or in one of its modules.

    A string tells of a feature or a wording more surely than a version does.
    """
    files = [*(kernel.parent.rglob(f'{module}.ko') if module else []), kernel]
    return any(text in file.read_bytes() for file in files)


def has_crash_key(kernel):
    """Whether SysRq's c panics.  Linux 2.6.24 has that key only with kexec."""
    return contains(kernel, b'Trigger a crash')


def cross_tool(name):
    """A tool of the cross toolchain that the build uses, such as 'gcc'."""
    big = shutil.which('powerpc64-linux-gnu-gcc')
    return f"powerpc64{'' if big else 'le'}-linux-gnu-{name}"


def driver_source(kernel):
    """The driver's folder in a kernel's sources, or None."""
    return next((found.parent for top in ('source', 'build/source', 'build')
                 for place in ('infiniband/hw', 'staging/rdma')
                 if (found := kernel.parent / top / 'drivers' / place
                     / 'ehca/ehca_qp.c').exists()), None)
