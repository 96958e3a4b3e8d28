# SPDX-License-Identifier: GPL-2.0-or-later
"""Source lines and inlined functions of addresses, from binutils."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..linux import elf

# The host's own addr2line knows other machines only from binutils-multiarch.
_PPC_PROGRAMS = ('powerpc64-linux-gnu-addr2line',
                 'powerpc64le-linux-gnu-addr2line', 'addr2line')
_X86_PROGRAMS = ('x86_64-linux-gnu-addr2line', 'addr2line')
_ELF_HEADER_SIZE = 64
_TIMEOUT_SECONDS = 120
_MAX_CACHED = 100_000
_POSITION = re.compile(r'(.+):([1-9]\d*)(?: \(discriminator \d+\))?')


class Line(NamedTuple):
    function: str
    file: str
    number: int

    @property
    def position(self) -> str:
        """FILE:LINE, relative to the current folder if the file is in it."""
        with contextlib.suppress(OSError, ValueError):
            return f'{Path(self.file).relative_to(Path.cwd())}:{self.number}'
        return f'{self.file}:{self.number}'


def _parse(output: str) -> list[list[Line]]:
    """Each address is followed by two lines for each function at it."""
    found = []
    for answer in re.split(r'(?m)^0x[0-9a-f]+\n', output)[1:]:
        rows = answer.splitlines()
        found.append([
            Line(function.removeprefix('.'), os.path.normpath(match[1]),
                 int(match[2]))
            for function, position in zip(rows[::2], rows[1::2])
            if (match := _POSITION.fullmatch(position))])
    return found


class Lines:
    """The debug information in one ELF image, or in the file at a path."""

    def __init__(self, source: bytes | Path) -> None:
        self._source = source
        self._cache: dict[tuple[str, int], list[Line]] = {}

    def _ask(self, section: str, addresses: list[int]) -> list[list[Line]]:
        with contextlib.suppress(OSError, ValueError,
                                 subprocess.SubprocessError), \
                contextlib.ExitStack() as stack:
            if isinstance(self._source, Path):
                file = stack.enter_context(self._source.open('rb'))
            else:
                file = stack.enter_context(open(os.memfd_create('elf'), 'rb'))
                Path(f'/dev/fd/{file.fileno()}').write_bytes(self._source)
            header = elf.Elf(os.pread(file.fileno(), _ELF_HEADER_SIZE, 0))
            program = next(filter(
                shutil.which, _X86_PROGRAMS if header.machine == elf.X86_64
                else _PPC_PROGRAMS), None)
            if not program:
                return []
            return _parse(subprocess.run(
                [program, '--addresses', '--functions', '--inlines',
                 f'--exe=/dev/fd/{file.fileno()}',
                 *([f'--section={section}'] if section else [])],
                input='\n'.join(map(hex, addresses)) + '\n', check=True,
                stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                errors='replace', pass_fds=[file.fileno()],
                start_new_session=True, timeout=_TIMEOUT_SECONDS).stdout)
        return []

    def look_up(self, places: Iterable[tuple[str, int]]) -> list[list[Line]]:
        """The lines at each section and offset, the innermost first.

        With the section '', the offset is an address.
        """
        places = list(places)
        if len(self._cache) > _MAX_CACHED:
            self._cache = {}
        cache = self._cache
        for section in {section for section, _ in places}:
            new = sorted({offset for each, offset in places if each == section
                          and (each, offset) not in cache})
            if new:
                answers = dict(zip(new, self._ask(section, new)))
                cache.update({(section, offset): answers.get(offset, [])
                              for offset in new})
        return [cache[place] for place in places]


@functools.lru_cache(maxsize=64)
def of_image(data: bytes) -> Lines | None:
    """An ELF image's own debug information, if it has any."""
    with contextlib.suppress(ValueError):
        if elf.Elf(data).has_debug_information:
            return Lines(data)
    return None


@functools.lru_cache(maxsize=64)
def of_file(path: Path) -> Lines:
    return Lines(path)
