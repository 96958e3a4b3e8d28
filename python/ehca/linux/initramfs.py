# SPDX-License-Identifier: GPL-2.0-or-later
"""Add what belongs to one run to the initramfs that the build has made."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import paths
from ..errors import Error, Status
from . import modules
from .cpio import Archive

_MIB = 1 << 20
# A pSeries machine has its memory in blocks of this many MiB.
MEMORY_BLOCK = 256


class Initramfs:
    def __init__(self) -> None:
        self._archive = Archive()

    def add_text(self, name: str, text: str = '') -> None:
        self._archive.add_file(name, text.encode(errors='surrogateescape'))

    def add_modules(self, release: str, chosen: dict[str, modules.Module],
                    parameters: Sequence[tuple[str, str]]) -> None:
        """With the files that load-modules and modprobe read."""
        folder = f'lib/modules/{release}'
        for name, module in chosen.items():
            self._archive.add_file(f'{folder}/{name}.ko', module.data)
        self.add_text(f'{folder}/modules.dep', modules.dependency_file(chosen))
        self.add_text('etc/modules', ''.join(f'{name}\n' for name in chosen))
        self.add_text('etc/modprobe.conf', ''.join(
            f'options {name} {setting}\n' for name, setting in parameters))

    def add_copies(self, files: Mapping[str, Path | str]) -> None:
        for name, source in files.items():
            try:
                self._archive.add_copy(name, Path(source))
            except OSError as error:
                raise Error(Status.USAGE, f'cannot copy {error.filename}: '
                            f'{error.strerror}') from error

    def finish(self, memory: int) -> bytes:
        """The image, if it fits a guest with that many MiB."""
        # The kernel unpacks one archive after the other.
        image = (paths.existing(paths.INITRAMFS).read_bytes()
                 + self._archive.finish())
        # It is in memory twice, and the root file system may use only half.
        needed = 4 * len(image) // _MIB
        if needed > memory:
            needed += -needed % MEMORY_BLOCK
            raise Error(Status.USAGE, 'the modules and copied files need '
                        f'--memory {needed} or more')
        return image
