# SPDX-License-Identifier: GPL-2.0-or-later
"""The code that is covered: its pages, and each instruction's source lines."""

import collections
import functools
import os
import re
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..debug.lines import Line, Lines
from ..linux import elf, symbols
from ..linux.symbols import PAGE_SIZE, Function
from . import pages, patching
from .tracefile import Source, Sources

# `lis r2` and `addis r2,r12` begin the two instructions that set up the TOC
# under ELFv2.  Calls from nearby skip both.
_GLOBAL_ENTRIES = (b'\x3c\x40', b'\x3c\x4c')
_CLONE = re.compile(r'\.(part|isra|constprop|cold|clone)\b.*')
# On x86, GCC moves the unlikely blocks of a function to a symbol of their own.
_COLD = re.compile(r'\.cold(\.\d+)?$')
# The padding before an x86 function, and the trampoline of a static call
_NO_FUNCTION = ('__pfx_', '__cfi_', '__SCT__')
_PACKAGED_SOURCES = '/usr/src/debug'


class Counts(NamedTuple):
    """How often each instruction has run, and its size, by its address."""

    runs: collections.Counter[int]
    sizes: dict[int, int]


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
        self._image = elf.Elf(data)
        self._is_x86 = self._image.machine == elf.X86_64
        # Each instruction starts at a multiple of this.
        self.alignment = 1 if self._is_x86 else patching.PPC_INSTRUCTION_SIZE
        self._functions = (self._choose(names) if names
                           else self._x86_functions() if self._is_x86
                           else table.functions())
        self.pages = pages.read(self._image, self._functions)
        self._lock = threading.Lock()

    def _look_up(self, addresses: Iterable[int]) -> dict[int, list[Line]]:
        addresses = list(addresses)
        return dict(zip(addresses, self._lines.look_up(
            map(self._table.in_section, addresses)) if self._lines else ()))

    def _x86_functions(self) -> list[Function]:
        """The functions, without the padding between them."""
        starts = symbols.section_addresses(self._image)
        sizes = {starts[each.section] + each.value: each.size
                 for each in self._image.symbols()
                 if each.is_function and each.size and each.section in starts}
        return [Function(start, min(end, start + sizes[start]), name)
                for start, end, name in self._table.functions()
                if start in sizes and not name.startswith(_NO_FUNCTION)]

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

    def _entry(self, function: Function) -> int:
        """The first instruction that every call runs."""
        offset = function.start % PAGE_SIZE
        first = self.pages[function.start - offset].data[offset:offset + 2]
        if self._is_x86 or first not in _GLOBAL_ENTRIES:
            return function.start
        return function.start + 2 * patching.PPC_INSTRUCTION_SIZE

    def _addresses(self, function: Function) -> range:
        """Where its instructions may start."""
        return range(function.start, function.end, self.alignment)

    @functools.cached_property
    def _copies(self) -> dict[_Copy, dict[tuple[str, int], list[int]]]:
        """The instructions of each line, for each copy of a function.

        An inlined instruction also belongs to the line of each of its callers.
        The lines are in the order of their first instructions.
        """
        found = self._look_up(
            address for function in self._functions
            for address in self._addresses(function))
        by_name = {function.name: function for function in self._functions}
        copies: dict[_Copy, dict[tuple[str, int], list[int]]] = {}
        for function in self._functions:
            outer = function
            if _COLD.search(function.name):
                outer = by_name.get(_COLD.sub('', function.name), function)
            for address in self._addresses(function):
                chain = found.get(address, [])
                for depth, (name, file, number) in enumerate(chain, 1):
                    copy = _Copy(outer, tuple(chain[depth:]), _name(name))
                    copies.setdefault(copy, {}).setdefault(
                        (file, number), []).append(address)
        return copies

    @functools.cached_property
    def _own_folders(self) -> set[str]:
        return {os.path.dirname(file) for lines in self._copies.values()
                for file, _ in lines if file.endswith('.c')}

    @functools.cached_property
    def lines_at(self) -> dict[int, set[int]]:
        """For each instruction, a number for each of its lines in sources()"""
        numbers: dict[tuple[str, int], int] = {}
        found: dict[int, set[int]] = {}
        for lines in self._copies.values():
            for line, addresses in lines.items():
                if os.path.dirname(line[0]) in self._own_folders:
                    number = numbers.setdefault(line, len(numbers))
                    for address in addresses:
                        found.setdefault(address, set()).add(number)
        return found

    @property
    def size(self) -> int:
        """The bytes of all functions"""
        return sum(end - start for start, end, _ in self._functions)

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

    @functools.cached_property
    def _return_sites(self) -> set[int]:
        starts = symbols.section_addresses(self._image)
        return {starts[index] + offset for index, offset
                in patching.sites(self._image, patching.X86_RETURN_SITES)
                if index in starts}

    def _bytes_run(self, counts: Counts) -> set[int]:
        """The addresses of the bytes, as the instructions are in the file."""
        return {address for start in counts.runs for address in range(
            start, start + max(counts.sizes[start], patching.X86_JUMP_SIZE
                               * (start in self._return_sites)))}

    def _functions_only(self, counts: Counts) -> Source:
        source = Source()
        for function in self._functions:
            name = _name(function.name)
            source.starts[name] = 0
            if not _COLD.search(function.name):
                source.calls[name] += counts.runs[self._entry(function)]
        if self._is_x86:
            run = self._bytes_run(counts)
            bits = ''.join('01'[address in run] for function in self._functions
                           for address in self._addresses(function))
            source.size, source.bytes_run = len(bits), int(bits[::-1], 2)
        return source

    def sources(self, counts: Counts) -> Sources:
        """Only files in the folders of the code's own C files are listed.

        That leaves out the inline functions of the kernel's headers.
        """
        self.prepare()
        own = self._own_folders
        if not own:
            return {self.name: self._functions_only(counts)}
        sources: Sources = collections.defaultdict(Source)
        for copy, lines in self._copies.items():
            runs = {line: max(counts.runs[each] for each in addresses)
                    for line, addresses in lines.items()}
            for (file, number), count in runs.items():
                sources[file].lines[number] += count
            file, number = self._home(copy)
            entry = (next(iter(lines.values()))[0] if copy.callers
                     else self._entry(copy.outer))
            source = sources[file]
            source.starts[copy.name] = min(
                number, source.starts.get(copy.name, number))
            source.calls[copy.name] += (counts.runs[entry]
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
