# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of Linux guests that are built or fetched when first needed."""

import subprocess
import sys
import threading
from pathlib import Path

from .. import files, host, paths
from ..errors import Error, Status
from ..hardware import PSERIES, Q35, Platform
from ..kernel import Kernel

_lock = threading.Lock()


def _cache() -> Path:
    """The cache that a checkout was built with, or else the user's."""
    sources = paths.BUILD / 'debian-sources'
    return sources.readlink().parent if sources.is_symlink() else paths.cache()


def _run(command: list[str], folder: Path, problem: str, title: str) -> None:
    try:
        # Standard output is the guest's.
        status = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=2,
            env=host.make_environment() | {'EHCA_CACHE': str(_cache())},
            check=False).returncode
    except OSError as error:
        raise Error(Status.QEMU, f'{problem}, and {command[0]} cannot be '
                    f'run: {files.cause(error)}') from error
    if status:
        raise Error(Status.QEMU, f'{problem}, and {title} has failed')


def _built(product: Path, what: str, *target: str) -> Path:
    with _lock:
        if paths.CHECKOUT and not (product.exists()
                                   or product in paths.OTHER_EMULATORS):
            print(f'ehca-run: building {what}, once', file=sys.stderr,
                  flush=True)
            command = ['make', *target]
            _run(command, paths.CHECKOUT, f'{product} is missing',
                 '"' + ' '.join(command) + '"')
    return paths.existing(product)


def path(platform: Platform = PSERIES) -> Path:
    """The build's initramfs."""
    return _built(platform.initramfs, 'the programs for Linux guests',
                  platform.guest_target)


def emulator(platform: Platform) -> Path:
    if platform is PSERIES:
        return paths.existing(platform.emulator)
    return _built(platform.emulator, f'the {platform.architecture} emulator',
                  'qemu', f'T={platform.emulator.name}')


def kernel(source: Path | str, card: str) -> Kernel:
    """Open a kernel, which may be the stock one."""
    if source == paths.STOCK_KERNEL:
        _built(paths.STOCK_KERNEL, "a guest from Debian's packages",
               Q35.guest_target)
    return Kernel(source, card)


def layer(name: str) -> Path:
    """The folder with a layer of AMD64 in scripts/bootstrap/packages.py.

    It suits Config.overlays or Config.debuginfo, as its packages do.
    """
    release = kernel(paths.STOCK_KERNEL, 'ipath').release
    _run([sys.executable, '-B', '-m', 'bootstrap.amd64', str(_cache()), name,
          release], paths.SCRIPTS, f'the packages for {name} are needed',
         'their download')
    return _cache() / 'amd64' / name
