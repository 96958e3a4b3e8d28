# SPDX-License-Identifier: GPL-2.0-or-later
"""Find the separate debug files of a stripped kernel and of its modules."""

import contextlib
import mmap
import re
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from .. import files
from ..errors import Error, Status
from ..linux import elf, package, tree
from ..linux.module import canonical

# The name under which the kernel's files are listed; no module can have it.
KERNEL = ''
_FILE_NAME = re.compile(r'(?:([\w+-]+)\.ko|vmlinux(?:-.*?)?)(?:\.debug)?')
_SOURCES = 'usr/src/debug'


def _build_of(image: elf.Elf) -> object:
    """Equal for an image and its debug file.  Old kernels have no build ID."""
    return image.build_id() or [
        (image.name(section), section.size) for section in image.sections
        if section.flags & elf.EXECUTABLE and section.size]


def _describes(path: Path, data: bytes) -> bool:
    with (contextlib.suppress(OSError, ValueError),
          files.open_regular(path) as file,
          mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents):
        candidate = elf.Elf(cast(bytes, contents))
        return (candidate.has_debug_information
                and _build_of(candidate) == _build_of(elf.Elf(data)))
    return False


class DebugFiles:
    """The debug files in some packages, folders and single files."""

    def __init__(self, sources: Iterable[Path] = ()) -> None:
        self._files: dict[str, list[Path]] = {}
        # The folders that stand for /usr/src/debug
        self.source_folders: list[Path] = []
        for source in sources:
            try:
                self._add(package.opened(source.resolve(strict=True)))
            except (OSError, ValueError, RuntimeError) as error:
                raise Error(Status.USAGE,
                            f'{source}: {files.cause(error)}') from error

    def _add(self, path: Path) -> None:
        if not path.is_dir():
            match = _FILE_NAME.fullmatch(path.name)
            name = canonical(match[1]) if match and match[1] else KERNEL
            self._files.setdefault(name, []).append(path)
            return
        if (path / _SOURCES).is_dir():
            self.source_folders.append(path / _SOURCES)
        for parent, name in tree.walk(path):
            if match := _FILE_NAME.fullmatch(name):
                self._files.setdefault(canonical(match[1] or KERNEL),
                                       []).append(Path(parent, name))

    def find(self, name: str, data: bytes) -> Path | None:
        """The debug file of a module or of KERNEL, if one is of its build."""
        return next((path for path in self._files.get(name, ())
                     if _describes(path, data)), None)
