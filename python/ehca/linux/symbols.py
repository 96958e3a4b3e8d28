# SPDX-License-Identifier: GPL-2.0-or-later
"""Map addresses to function names, from an ELF file or a System.map."""

import bisect
import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from . import elf

_CODE = elf.ALLOCATED | elf.EXECUTABLE


class Table:
    """One image's functions, and the address of Linux's list of modules.

    An address from one of `ends` up to the next function has no name.
    """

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
    """The address of each code section, by index; an offset in a module.

    Linux lays out a module's code first, in the order of the file.  On ppc64
    that includes the initialization code.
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
    """The symbols of a kernel, module or program; empty if it has none."""
    try:
        image = elf.Elf(data)
        addresses, sections = _section_addresses(image), image.sections
        symbols, entries = image.symbols(), image.descriptor_entries()
    except ValueError:
        return Table()
    functions = []
    # Sort function symbols last, so that they win if an address has several.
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
    """The symbols in a System.map, for a kernel that has been stripped."""
    text = ''
    with contextlib.suppress(OSError):
        text = path.read_text(errors='replace')
    rows = [(int(address, 16), kind, name) for address, kind, name
            in re.findall(r'^([0-9a-f]+) (\w) (\S+)$', text, re.M)]
    code = [(address, name) for address, kind, name in rows if kind in 'tTwW']
    return Table(code, [max(code, default=(0, ''))[0] + 4],
                 next((address for address, kind, name in rows
                       if (kind, name) == ('d', 'modules')), None))
