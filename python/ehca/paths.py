# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the build's products are."""

import os
from pathlib import Path

# A checkout has them in build/, and an installation beside python/.
_ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get('EHCA_BUILD') or (
    _ROOT if (_ROOT / 'qemu-system-ppc64').exists() else _ROOT / 'build'))

QEMU = Path(os.environ.get('EHCA_QEMU')
            or BUILD / 'qemu-system-ppc64').absolute()
BUILTIN_GUEST = BUILD / 'guest/builtin/ehca-guest.elf'
INITRAMFS = BUILD / 'guest/initramfs/initramfs.cpio'
