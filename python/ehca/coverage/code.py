# SPDX-License-Identifier: GPL-2.0-or-later
"""The code that is covered: its pages, and each instruction's source lines."""

import collections
import functools
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..debug.lines import Line, Lines
from ..linux import elf, symbols
from ..linux.symbols import Function
from .tracefile import Source, Sources

PAGE_SIZE, WORD_SIZE = 4096, 4
# A call.  If it leaves the module, Linux also rewrites the nop that follows.
_R_PPC64_REL24 = 10
# `lis r2` and `addis r2,r12` begin the two instructions that set up the TOC
# under ELFv2.  Calls from nearby skip both.
_GLOBAL_ENTRIES = (b'\x3c\x40', b'\x3c\x4c')
_CLONE = re.compile(r'\.(part|isra|constprop|cold|clone)\b.*')
_PACKAGED_SOURCES = '/usr/src/debug'


class Page(NamedTuple):
    """`mask` is 0xff for each byte that is the same in the guest's memory."""

    address: int
    data: bytearray
    mask: bytearray


class _Copy(NamedTuple):
    """A function's code in one place: out of line, or inlined at `callers`."""

    outer: Function
    callers: tuple[Line, ...]
    name: str


def _name(symbol: str) -> str:
    return _CLONE.sub('', symbol)


class Code:
    """A module or a program, or with `names` a part of a kernel.

    That part is the functions that match `names`, and with debug information
    all others that are in their folders.  `table` has the image's symbols.
    """

    def __init__(self, name: str, data: bytes, table: symbols.Table,
                 lines: Lines | None, *, names: str = '',
                 source_folders: Sequence[Path] = ()) -> None:
        self.name = name
        self._table, self._lines = table, lines
        self._source_folders = source_folders
        self._functions = self._choose(names) if names else table.functions()
        self.pages = self._read_pages(elf.Elf(data))
        self._lock = threading.Lock()

    def _look_up(self, addresses: Iterable[int]) -> dict[int, list[Line]]:
        addresses = list(addresses)
        return dict(zip(addresses, self._lines.look_up(
            map(self._table.in_section, addresses)) if self._lines else ()))

    def _choose(self, names: str) -> list[Function]:
        everything = self._table.functions()
        named = [each for each in everything if re.match(names, each.name)]
        near = [each for each in everything
                if named and named[0] <= each <= named[-1]]
        folder = {start: os.path.dirname(lines[-1].file) for start, lines
                  in self._look_up(each.start for each in near).items()
                  if lines and lines[-1].file.endswith('.c')}
        own = {folder[each.start] for each in named if each.start in folder}
        return [each for each in near
                if folder.get(each.start) in own] or named

    def _read_pages(self, image: elf.Elf) -> dict[int, Page]:
        pages = {
            address: Page(address, bytearray(PAGE_SIZE), bytearray(PAGE_SIZE))
            for start, end, _ in self._functions
            for address in range(start - start % PAGE_SIZE, end, PAGE_SIZE)}
        for index, start in symbols.section_addresses(image).items():
            data = image.contents(image.sections[index])
            mask = bytearray(b'\xff' * len(data))
            for offset, kind in image.relocations(index):
                offset -= offset % WORD_SIZE
                size = WORD_SIZE * (2 if kind == _R_PPC64_REL24 else 1)
                mask[offset:offset + size] = bytes(size)
            for page in pages.values():
                first = max(start, page.address)
                end = min(start + len(data), page.address + PAGE_SIZE)
                if first < end:
                    to = slice(first - page.address, end - page.address)
                    page.data[to] = data[first - start:end - start]
                    page.mask[to] = mask[first - start:end - start]
        return dict(sorted(pages.items()))

    def _entry(self, function: Function) -> int:
        """The first instruction that every call runs."""
        offset = function.start % PAGE_SIZE
        first = self.pages[function.start - offset].data[offset:offset + 2]
        return function.start + 2 * WORD_SIZE * (first in _GLOBAL_ENTRIES)

    @functools.cached_property
    def _copies(self) -> dict[_Copy, dict[tuple[str, int], list[int]]]:
        """The instructions of each line, for each copy of a function.

        An inlined instruction also belongs to the line of each of its callers.
        The lines are in the order of their first instructions.
        """
        found = self._look_up(
            address for start, end, _ in self._functions
            for address in range(start, end, WORD_SIZE))
        copies: dict[_Copy, dict[tuple[str, int], list[int]]] = {}
        for function in self._functions:
            for address in range(function.start, function.end, WORD_SIZE):
                chain = found.get(address, [])
                for depth, (name, file, number) in enumerate(chain, 1):
                    copy = _Copy(function, tuple(chain[depth:]), _name(name))
                    copies.setdefault(copy, {}).setdefault(
                        (file, number), []).append(address)
        return copies

    def prepare(self) -> None:
        """Read the debug information now, so that sources() need not."""
        with self._lock:
            self._copies

    def _path(self, file: str) -> str:
        """A debuginfo package has the sources where it was unpacked."""
        if Path(file).is_relative_to(_PACKAGED_SOURCES):
            for folder in self._source_folders:
                path = folder / Path(file).relative_to(_PACKAGED_SOURCES)
                if path.exists():
                    return str(path)
        return file

    def _functions_only(self, counts: Mapping[int, int]) -> Source:
        source = Source()
        for function in self._functions:
            name = _name(function.name)
            source.starts[name] = 0
            source.calls[name] += counts.get(self._entry(function), 0)
        return source

    def sources(self, counts: Mapping[int, int]) -> Sources:
        """Given the count of each instruction that has run, by its address.

        Only files in the folders of the code's own C files are listed, which
        leaves out the inline functions of the kernel's headers.
        """
        self.prepare()
        own = {os.path.dirname(file) for lines in self._copies.values()
               for file, _ in lines if file.endswith('.c')}
        if not own:
            return {self.name: self._functions_only(counts)}
        sources: Sources = collections.defaultdict(Source)
        for copy, lines in self._copies.items():
            runs = {line: max(counts.get(each, 0) for each in addresses)
                    for line, addresses in lines.items()}
            for (file, number), count in runs.items():
                sources[file].lines[number] += count
            file, number = self._home(copy)
            entry = (next(iter(lines.values()))[0] if copy.callers
                     else self._entry(copy.outer))
            source = sources[file]
            source.starts[copy.name] = min(
                number, source.starts.get(copy.name, number))
            source.calls[copy.name] += (counts.get(entry, 0)
                                        or int(any(runs.values())))
        return {self._path(file): source for file, source in sources.items()
                if os.path.dirname(file) in own}

    @functools.cached_property
    def _files(self) -> dict[str, collections.Counter[str]]:
        """How many instructions each file has of the functions of a name."""
        files: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter)
        for copy, lines in self._copies.items():
            for (file, _), addresses in lines.items():
                files[copy.name][file] += len(addresses)
        return files

    def _home(self, copy: _Copy) -> tuple[str, int]:
        """Where a function is defined.

        The compiler gives stray instructions the lines of other functions.
        Static functions in two C files may share a name.
        """
        (file, _), = self._files[copy.name].most_common(1)
        lines = list(self._copies[copy])
        if file.endswith('.c'):
            file = next((each for each, _ in lines if each.endswith('.c')),
                        file)
        return next((line for line in lines if line[0] == file),
                    (file, 1 << 31))
