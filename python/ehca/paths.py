# SPDX-License-Identifier: GPL-2.0-or-later
"""The paths of the build's products, and of the files that a run writes."""

import os
from pathlib import Path

from .errors import Error, Status

# The products are in build/ in a checkout, and beside python/ once installed.
_ROOT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = (_ROOT / 'meson.build').exists()
BUILD = Path(os.environ.get('EHCA_BUILD')
             or (_ROOT / 'build' if _IN_CHECKOUT else _ROOT))

_OTHER_QEMU = os.environ.get('EHCA_QEMU')
QEMU = Path(_OTHER_QEMU or BUILD / 'qemu-system-ppc64').absolute()
BUILTIN_GUEST = BUILD / 'guest/baremetal/ehca-guest.elf'
INITRAMFS = BUILD / 'guest/linux/initramfs.cpio'


def existing(product: Path) -> Path:
    """Return a product's path, or raise with advice if it is missing."""
    if product.exists():
        return product
    remedy = 'run make' if _IN_CHECKOUT else 'install qemu-ehca again'
    if _OTHER_QEMU and product == QEMU:
        remedy = 'correct or unset EHCA_QEMU'
    raise Error(Status.QEMU, f'{product} is missing; {remedy}')


def sibling(path: Path | str, owner: str) -> Path:
    """The name for another process's or adapter's copy of a user's file.

    For example, a.pcap and 'switch2' give a-switch2.pcap.
    """
    path = Path(path)
    return path.parent / f'{path.stem}-{owner}{path.suffix}'
