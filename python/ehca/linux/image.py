# SPDX-License-Identifier: GPL-2.0-or-later
"""The build's initramfs, which a checkout makes when it is first needed."""

import subprocess
import sys
import threading
from pathlib import Path

from .. import files, host, paths
from ..errors import Error, Status

_lock = threading.Lock()


def _build(checkout: Path) -> None:
    print('ehca-run: building the programs for Linux guests, once',
          file=sys.stderr, flush=True)
    environment = host.make_environment()
    sources = paths.BUILD / 'debian-sources'
    if sources.is_symlink():
        environment['EHCA_CACHE'] = str(sources.readlink().parent)
    try:
        # Standard output is the guest's.
        status = subprocess.run(['make', 'linux-guest'], cwd=checkout,
                                env=environment, stdin=subprocess.DEVNULL,
                                stdout=2, check=False).returncode
    except OSError as error:
        raise Error(Status.QEMU, f'{paths.INITRAMFS} is missing, and make '
                    f'cannot be run: {files.cause(error)}') from error
    if status:
        raise Error(Status.QEMU, f'{paths.INITRAMFS} is missing, and '
                    '"make linux-guest" has failed')


def path() -> Path:
    with _lock:
        if paths.CHECKOUT and not paths.INITRAMFS.exists():
            _build(paths.CHECKOUT)
    return paths.existing(paths.INITRAMFS)
