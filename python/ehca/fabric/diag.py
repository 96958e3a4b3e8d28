# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a program of infiniband-diags on the host, against a running fabric."""

import contextlib
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import host
from ..errors import Error, Status
from ..host import private_folder
from . import umad

# libumad2sim makes such a folder wherever a program runs.
_FAKE_SYSFS = re.compile(r'sys-\d+')
_POLL_SECONDS = 1


@contextlib.contextmanager
def _scratch_folder(real: Path) -> Iterator[Path]:
    """A working folder that keeps libumad2sim's fake sysfs out of `real`.

    It has a symbolic link to each entry of `real`, and the files that the tool
    writes there are moved to `real` afterwards.
    """
    with private_folder() as folder:
        with contextlib.suppress(PermissionError):
            for entry in real.iterdir():
                if not _FAKE_SYSFS.fullmatch(entry.name):
                    (folder / entry.name).symlink_to(entry)
        try:
            yield folder
        finally:
            for entry in folder.iterdir():
                if not (entry.is_symlink()
                        or _FAKE_SYSFS.fullmatch(entry.name)):
                    shutil.move(entry, real / entry.name)


def run(fabric: str | None, command: Sequence[str]) -> int:
    """Return the tool's exit status, or 128 + N if signal N ended it."""
    tool = umad.program(command[0], 'infiniband-diags')
    socket = umad.find(fabric)
    environment = umad.environment(socket)
    with (_scratch_folder(Path.cwd()) as folder,
          subprocess.Popen(
              host.with_parent_death_signal([tool, *command[1:]], 'KILL'),
              cwd=folder, env=environment) as process):
        try:
            # libumad2sim would wait for ever for a fabric that has ended.
            while socket in umad.bound():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
                    return status if status >= 0 else 128 - status
        finally:
            process.kill()
    raise Error(Status.QEMU, f'the fabric ended before {command[0]} did')
