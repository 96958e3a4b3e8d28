# SPDX-License-Identifier: GPL-2.0-or-later
"""The paths of the build's products, and of the files that a run writes."""

import os
import shutil
from pathlib import Path

from .errors import Error, Status

_ROOT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = (_ROOT / 'meson.build').exists()


def _products() -> Path:
    """They are in build/ in a checkout, and beside python/ once installed.

    A copy of the package that pip has installed uses those of ehca-run.
    """
    if _IN_CHECKOUT:
        return _ROOT / 'build'
    launcher = shutil.which('ehca-run')
    if launcher and not (_ROOT / 'guest').is_dir():
        return Path(launcher).resolve().parents[1]
    return _ROOT


BUILD = Path(os.environ.get('EHCA_BUILD') or _products())
_IS_OWN_BUILD = BUILD.resolve() == (_ROOT / 'build').resolve()
# The checkout whose Makefile makes BUILD, if there is one
CHECKOUT = _ROOT if _IN_CHECKOUT and _IS_OWN_BUILD else None

# The emulators that the user has named, each with its variable
OTHER_EMULATORS: dict[Path, str] = {}


def _emulator(name: str, variable: str) -> Path:
    if other := os.environ.get(variable):
        OTHER_EMULATORS[Path(other).absolute()] = variable
    return Path(other or BUILD / name).absolute()


QEMU = _emulator('qemu-system-ppc64', 'EHCA_QEMU')
QEMU_X86 = _emulator('qemu-system-x86_64', 'EHCA_QEMU_X86')
BUILTIN_GUEST = BUILD / 'guest/baremetal/ehca-guest.elf'
COVERAGE_PLUGIN = BUILD / 'plugin/coverage.so'
INITRAMFS = BUILD / 'guest/linux/initramfs.cpio'
AMD64_INITRAMFS = BUILD / 'guest/amd64/initramfs.cpio'
STATIC_BUSYBOX = BUILD / 'guest/amd64/busybox-static'
# Debian's kernel, with its modules in lib/ beside it
STOCK_KERNEL = (BUILD / 'guest/amd64/vmlinux').absolute()
# The folder with the package `bootstrap`, which downloads from Debian
SCRIPTS = (_ROOT if _IN_CHECKOUT else BUILD) / 'scripts'
# The sources of the self-test's kernel module
TEST_MODULE = (_ROOT if _IN_CHECKOUT else BUILD) / 'guest/linux/module'


def existing(product: Path) -> Path:
    """Return a product's path, or raise with advice if it is missing."""
    if product.exists():
        return product
    remedy = 'run make' if _IN_CHECKOUT else (
        'install qemu-ehca again, and put ehca-run on PATH or set EHCA_BUILD')
    if product in OTHER_EMULATORS:
        remedy = f'correct or unset {OTHER_EMULATORS[product]}'
    raise Error(Status.QEMU, f'{product} is missing; {remedy}')


def cache() -> Path:
    """The cache that the Makefile uses too."""
    shared = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')
    return Path(os.environ.get('EHCA_CACHE') or f'{shared}/ehca').absolute()


def sibling(path: Path | str, owner: str) -> Path:
    """The name for another process's or adapter's copy of a user's file.

    For example, a.pcap and 'switch2' give a-switch2.pcap.
    """
    path = Path(path)
    return path.parent / f'{path.stem}-{owner}{path.suffix}'
