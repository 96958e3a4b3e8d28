# SPDX-License-Identifier: GPL-2.0-or-later
"""Map addresses to functions, from an ELF file, System.map or kallsyms."""

import bisect
import contextlib
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .. import files
from . import elf, kallsyms

_CODE = elf.ALLOCATED | elf.EXECUTABLE
PAGE_SIZE = 4096
MAX_SYSTEM_MAP = 32 * files.MIB


class Function(NamedTuple):
    start: int
    end: int
    name: str


class Table:
    """One image's functions, and the address of Linux's list of modules.

    An address from one of `ends` up to the next function has no name.  A
    module's `sections` are the start and the name of each that has code.
    """

    def __init__(self, functions: Iterable[tuple[int, str]] = (),
                 ends: Iterable[int] = (),
                 module_list: int | None = None,
                 sections: Iterable[tuple[int, str]] = ()) -> None:
        # ELFv1 has a function's code at .name, and its descriptor at name.
        self._functions = [(address, name.removeprefix('.'))
                           for address, name in functions]
        self._names: dict[int, str | None] = dict.fromkeys(ends)
        self._names.update(self._functions)
        self._sections = sorted(sections)
        self._starts = sorted(self._names)
        self.module_list = module_list

    @functools.cached_property
    def _addresses(self) -> dict[str, list[int]]:
        addresses: dict[str, list[int]] = {}
        for address, name in self._functions:
            addresses.setdefault(name, []).append(address)
        return addresses

    def name(self, address: int) -> str | None:
        index = bisect.bisect(self._starts, address)
        start = self._starts[index - 1] if index else -1
        name = self._names.get(start)
        return name and f'{name}+{address - start:#x}'

    def functions(self) -> list[Function]:
        """In the order of their addresses."""
        return [Function(start, end, name)
                for start, end in zip(self._starts, self._starts[1:])
                if (name := self._names[start])]

    @functools.cached_property
    def listing(self) -> str:
        """The lines for hw/rdma/debug/symbols.c"""
        return ''.join([f'{start:x} {name}\n' for start in self._starts
                        if (name := self._names[start] or '').isprintable()])

    def address(self, name: str) -> int | None:
        return next(iter(self._addresses.get(name, ())), None)

    def unique_address(self, name: str, size: int | None) -> int | None:
        """Static functions may share a name; then the size must tell."""
        found = set(self._addresses.get(name, ()))
        if len(found) > 1:
            found = {start for start in found if size and self._starts[
                bisect.bisect(self._starts, start):][:1] == [start + size]}
        return found.pop() if len(found) == 1 else None

    def in_section(self, address: int) -> tuple[str, int]:
        """A module's section and the offset in it, or else '' and address."""
        start, name = max((each for each in self._sections
                           if each[0] <= address), default=(0, ''))
        return name, address - start


def section_addresses(image: elf.Elf) -> dict[int, int]:
    """The address of each code section, by index; an offset in a module.

    Linux lays out a module's code first, in the order of the file.  On ppc64
    that includes the initialization code.  On x86 that code has pages of its
    own anywhere else; here they follow the rest, after an empty page.
    """
    code = {index: section for index, section in enumerate(image.sections)
            if section.flags & _CODE == _CODE and section.size}
    if image.type != elf.RELOCATABLE:
        return {index: section.address for index, section in code.items()}
    apart = [index for index, section in code.items()
             if image.machine == elf.X86_64
             and image.name(section).startswith('.init')]
    addresses, end = {}, 0
    for index in sorted(code, key=apart.__contains__):
        if [index] == apart[:1]:
            end += -end % PAGE_SIZE + PAGE_SIZE
        addresses[index] = end + -end % max(code[index].alignment, 1)
        end = addresses[index] + code[index].size
    return addresses


def module_list(image: elf.Elf) -> int | None:
    """The address of the head of Linux's list of modules."""
    return image.symbol_value('modules', size=16)


@functools.lru_cache(maxsize=64)
def table(data: bytes) -> Table:
    """The symbols of a kernel, module or program; empty if it has none."""
    try:
        image = elf.Elf(data)
        addresses, sections = section_addresses(image), image.sections
        symbols, entries = image.symbol_rows, image.descriptor_entries()
    except ValueError:
        return Table()
    code = {index: (at, sections[index].address, sections[index].size)
            for index, at in addresses.items()}
    labels: list[tuple[int, str]] = []
    functions: list[tuple[int, str]] = []
    for name, is_function, index, value, _, _ in symbols:
        if index not in code:
            index, value = entries.get((index, value), (index, value))
        if name and index in code:
            at, start, size = code[index]
            if 0 <= value - start < size:
                (functions if is_function else labels).append(
                    (at + value - start, name))
    return Table(
        # Function symbols come last, and so win if an address has several.
        labels + functions,
        [at + size for at, _, size in code.values()],
        module_list(image),
        [(at, image.name(sections[index])) for index, at in addresses.items()
         if image.type == elf.RELOCATABLE])


def system_map(path: Path) -> Table:
    """The symbols in a System.map, for a kernel that has been stripped."""
    text = ''
    with contextlib.suppress(OSError, ValueError):
        text = files.read(path, MAX_SYSTEM_MAP).decode(errors='replace')
    return _table_of([
        (int(address, 16), kind, name) for address, kind, name
        in re.findall(r'^([0-9a-f]+) (\w) (\S+)\r?$', text, re.M)])


@functools.lru_cache(maxsize=2)
def built_in(data: bytes) -> Table:
    """The symbols that an x86-64 kernel has for its own stack traces."""
    return _table_of(kallsyms.rows(elf.Elf(data).section('.rodata') or b''))


def _table_of(rows: list[tuple[int, str, str]]) -> Table:
    """Each row has an address, a type as nm gives it, and a name."""
    # On x86, __pfx_NAME is the padding before a function.
    code = [(address, name) for address, kind, name in rows
            if kind in 'tTwW' and not name.startswith('__pfx_')]
    return Table(code, [max(code, default=(0, ''))[0] + 4],
                 next((address for address, kind, name in rows
                       if kind in 'dD' and name == 'modules'), None))
