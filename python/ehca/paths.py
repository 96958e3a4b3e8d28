# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the build's products are."""

import os
from pathlib import Path

BUILD = Path(os.environ.get('EHCA_BUILD')
             or Path(__file__).resolve().parents[2] / 'build')

QEMU = Path(os.environ.get('EHCA_QEMU')
            or BUILD / 'qemu-system-ppc64').absolute()
BUILTIN_GUEST = BUILD / 'guest/builtin/ehca-guest.elf'
INITRAMFS = BUILD / 'guest/initramfs/initramfs.cpio'
