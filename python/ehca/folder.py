# SPDX-License-Identifier: GPL-2.0-or-later
"""A temporary folder that never stays behind."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# A unix socket's path has at most 107 bytes, and ours add about 25.
_MAX_TMPDIR = 80


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """A process removes it when our pipe closes, so even after a kill."""
    fits = len(tempfile.gettempdirb()) <= _MAX_TMPDIR
    folder = tempfile.mkdtemp(prefix='ehca-', dir=None if fits else '/tmp')
    with subprocess.Popen(
            ['/bin/sh', '-c', 'read -r _; rm -rf -- "$1"', 'sh', folder],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, start_new_session=True):
        yield Path(folder)
