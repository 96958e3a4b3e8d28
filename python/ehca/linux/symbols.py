# SPDX-License-Identifier: GPL-2.0-or-later
"""Name the addresses of a guest's code."""

import bisect
import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from . import elf

_CODE = elf.ALLOCATED | elf.EXECUTABLE


class Table:
    """The functions of one image, and the address of its module list."""

    def __init__(self, functions: Iterable[tuple[int, str]] = (),
                 ends: Iterable[int] = (),
                 module_list: int | None = None) -> None:
        # ELFv1 has a function's code at .name, and its descriptor at name.
        self._addresses = [(address, name.removeprefix('.'))
                           for address, name in functions]
        self._names = {**dict.fromkeys(ends), **dict(self._addresses)}
        self._starts = sorted(self._names)
        self.module_list = module_list

    def name(self, address: int) -> str | None:
        index = bisect.bisect(self._starts, address)
        start = self._starts[index - 1] if index else -1
        name = self._names.get(start)
        return name and f'{name}+{address - start:#x}'

    def address(self, name: str) -> int | None:
        return next((address for address, each in self._addresses
                     if each == name), None)


def _section_addresses(image: elf.Elf) -> dict[int, int]:
    """Where each section of code is; for a module, from its start.

    Linux puts a module's code first, in the order of its file.  On ppc64 that
    includes the code for initialization.
    """
    addresses, end = {}, 0
    for index, section in enumerate(image.sections):
        if section.flags & _CODE == _CODE and section.size:
            addresses[index] = (end + -end % max(section.alignment, 1)
                                if image.type == elf.RELOCATABLE
                                else section.address)
            end = addresses[index] + section.size
    return addresses


@functools.lru_cache(maxsize=64)
def table(data: bytes) -> Table:
    """That of a kernel, a module or a program; empty if it has no symbols."""
    try:
        image = elf.Elf(data)
        addresses, sections = _section_addresses(image), image.sections
        symbols, entries = image.symbols(), image.descriptor_entries()
    except ValueError:
        return Table()
    functions = []
    # Of several names for an address, that of a function is the last.
    for symbol in sorted(symbols, key=lambda each: each.is_function):
        index, value = entries.get((symbol.section, symbol.value),
                                   (symbol.section, symbol.value))
        if (index in addresses and symbol.name and
                0 <= value - sections[index].address < sections[index].size):
            functions.append((addresses[index] + value
                              - sections[index].address, symbol.name))
    return Table(
        functions,
        [at + sections[index].size for index, at in addresses.items()],
        next((symbol.value for symbol in symbols
              if symbol.name == 'modules' and symbol.size == 16), None))


def system_map(path: Path) -> Table:
    """For a kernel that has been stripped."""
    text = ''
    with contextlib.suppress(OSError):
        text = path.read_text(errors='replace')
    rows = [(int(address, 16), kind, name) for address, kind, name
            in re.findall(r'^([0-9a-f]+) (\w) (\S+)$', text, re.M)]
    code = [(address, name) for address, kind, name in rows if kind in 'tTwW']
    return Table(code, [max(code, default=(0, ''))[0] + 4],
                 next((address for address, kind, name in rows
                       if (kind, name) == ('d', 'modules')), None))
