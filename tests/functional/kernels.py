# SPDX-License-Identifier: GPL-2.0-or-later
"""The user's kernels in EHCA_KERNELS.  The benchmarks use them too."""

import os
import re
import shutil
import subprocess
from pathlib import Path

KERNEL_FOLDER = Path(os.environ.get('EHCA_KERNELS')
                     or '~/.cache/ehca/kernels').expanduser()
KERNELS = sorted(KERNEL_FOLDER.absolute().glob('*/vmlinux'))
# meson.build runs the tests of the drivers once more with 'latched'.
EVENTS = os.environ.get('EHCA_TEST_EVENTS') or None
MODULE_SOURCES = Path(__file__).resolve().parents[1] / 'kernel'


def driver_version(kernel):
    """The number in the version of a kernel's driver; 0 if it is built in."""
    module = min(kernel.parent.rglob('ib_ehca.ko'), default=None)
    found = module and re.search(rb'\0version=[A-Z_]*(\d+)',
                                 module.read_bytes())
    return int(found[1]) if found else 0


def contains(kernel, text, module=None):
    """Whether a string is in a kernel's image, or in one of its modules.

    A string tells of a feature or a wording more surely than a version does.
    """
    files = [*(kernel.parent.rglob(f'{module}.ko') if module else []), kernel]
    return any(text in file.read_bytes() for file in files)


def cross_tool(name):
    """A tool of the cross toolchain that the build uses, such as 'gcc'."""
    big = shutil.which('powerpc64-linux-gnu-gcc')
    return f"powerpc64{'' if big else 'le'}-linux-gnu-{name}"


def build_folder(kernel):
    """Where external modules of a kernel are built, or None."""
    folder = kernel.parent / 'build'
    return folder if (folder / 'Makefile').exists() else None


def driver_source(kernel):
    """The driver's folder in a kernel's sources, or None."""
    return next((found.parent for top in ('source', 'build/source', 'build')
                 for place in ('infiniband/hw', 'staging/rdma')
                 if (found := kernel.parent / top / 'drivers' / place
                     / 'ehca/ehca_qp.c').exists()), None)


def build_command(kernel, folder):
    """Builds the external module in a folder that make can name."""
    return ['make', '-s', '-C', str(build_folder(kernel)), f'M={folder}',
            'ARCH=powerpc', 'modules']


def build_environment():
    """The options of an outer "make check" must not reach a kernel's make."""
    return {'CROSS_COMPILE': 'powerpc64-linux-gnu-'} | {
        name: value for name, value in os.environ.items()
        if name not in ('MAKEFLAGS', 'MAKELEVEL', 'MFLAGS')}


def build_modules(kernel, folder):
    """Build the modules of tests/kernel in a folder."""
    shutil.copytree(MODULE_SOURCES, folder, dirs_exist_ok=True)
    subprocess.run(build_command(kernel, folder), env=build_environment(),
                   check=True)
