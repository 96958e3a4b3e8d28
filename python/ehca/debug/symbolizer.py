# SPDX-License-Identifier: GPL-2.0-or-later
"""Give function names and source lines to a guest's stacks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..linux.module import canonical
from ..linux.symbols import Table, table
from . import lines
from .debuginfo import KERNEL, DebugFiles
from .lines import Line

_ADDRESSES = rb'((?: 0x[0-9a-f]{1,16})+)'
_STACK = re.compile(rb'  ((?:allocated |freed )?at)' + _ADDRESSES)
_TRACE = re.compile(rb'(.*ehca_hcall_stack ehca\d+: \w+ at)' + _ADDRESSES)
_MODULE = re.compile(
    rb'.*info: (?:ehca|ipath): module ([\w+-]+) at (0x[0-9a-f]+), (\d+) bytes')
# QEMU's prefix on an adapter's messages, which the launcher's replaces.
_PREFIX = re.compile(
    rb'^qemu-system-\w+: (?:info: )?(?=(warning: )?(ehca|ipath)\d)')
# A place in code as Linux prints it, or without the size as name() does
_SYMBOL = re.compile(r'\.?([\w.$]{1,200})\+(0x[0-9a-f]{1,8})'
                     r'(?:/(0x[0-9a-f]{1,8}))?(?: \[([\w+-]+)\])?', re.ASCII)
# In a kernel's report, these lines have the address of an instruction that
# was interrupted, and the others have return addresses.
_EXACT = re.compile(r'\b[NR]IP\b|--- (?:Exception|interrupt): ')
_MAX_LOAD_RANGES = 4096


class _Place(NamedTuple):
    """An offset in a module, or with KERNEL an address."""

    module: str
    offset: int


class Symbolizer:
    """Knows the kernel or program, the modules, and where they are loaded.

    kernel() gives the kernel's symbols, which most runs never need.
    """

    def __init__(self, kernel: Callable[[], Table],
                 modules: Mapping[str, bytes], kernel_elf: bytes = b'',
                 debug_files: DebugFiles | None = None) -> None:
        self._kernel = kernel
        self._images = {**modules, KERNEL: kernel_elf}
        self._debug_files = debug_files or DebugFiles()
        self._lines: dict[str, lines.Lines | None] = {}
        # An ordered set of (module, start, size), the newest last.  Unloaded
        # modules stay in it, as a stack may have been saved before the unload.
        self._load_ranges: dict[tuple[str, int, int], None] = {}

    def _table(self, module: str) -> Table:
        return (table(self._images.get(module, b'')) if module
                else self._kernel())

    def _place(self, address: int) -> _Place:
        for module, start, size in reversed(self._load_ranges):
            if 0 <= address - start < size:
                return _Place(module, address - start)
        return _Place(KERNEL, address)

    def name(self, address: int) -> str:
        module, offset = self._place(address)
        name = self._table(module).name(offset) or hex(offset)
        return f'{name} [{module}]' if module else name

    def _lines_of(self, module: str) -> lines.Lines | None:
        if module not in self._images:
            return None
        if module not in self._lines:
            data = self._images[module]
            own = lines.of_image(data)
            path = None if own else self._debug_files.find(module, data)
            self._lines[module] = lines.of_file(path) if path else own
        return self._lines[module]

    def _look_up(self, places: Iterable[_Place]) -> dict[_Place, list[Line]]:
        """One run of addr2line for each file."""
        places = set(places)
        found: dict[_Place, list[Line]] = {}
        for module in {place.module for place in places}:
            if source := self._lines_of(module):
                own = [place for place in places if place.module == module]
                found.update(zip(own, source.look_up(
                    self._table(module).in_section(place.offset)
                    for place in own)))
        return found

    def _with_lines(self, texts: Sequence[str],
                    places: Sequence[_Place | None]) -> list[str]:
        """Add FILE:LINE to each text, after a row for each inlined frame."""
        found = self._look_up(filter(None, places))
        rows = []
        for text, place in zip(texts, places):
            if place and found.get(place):
                *inlined, outer = found[place]
                symbol = _SYMBOL.search(text)
                indent = ' ' * (symbol.start() if symbol else 0)
                rows += [f'{indent}{line.function} (inlined) at '
                         f'{line.position}' for line in inlined]
                text += f' at {outer.position}'
            rows.append(text)
        return rows

    def stack(self, addresses: Sequence[int]) -> list[str]:
        """The frames of a program counter and its return addresses."""
        # The byte before a return address belongs to the call.
        return self._with_lines(
            list(map(self.name, addresses)),
            [self._place(address - (1 if index else 0))
             for index, address in enumerate(addresses)])

    def _place_in_text(self, text: str) -> _Place | None:
        match = _SYMBOL.search(text)
        # The heading of a warning has its own file and line.
        if not match or 'WARNING' in text:
            return None
        module, offset = canonical(match[4] or KERNEL), int(match[2], 16)
        start = self._table(module).unique_address(
            match[1], int(match[3], 16) if match[3] else None)
        if start is None:
            return None
        if offset and not _EXACT.search(text):
            offset -= 1
        return _Place(module, start + offset)

    def annotate(self, texts: Sequence[str]) -> list[str]:
        """Add source lines to text with stacks, such as a kernel's oops."""
        return self._with_lines(texts, list(map(self._place_in_text, texts)))

    def log_line(self, line: bytes) -> bytes:
        """Rewrite a line of QEMU's log, which also says where modules are."""
        if match := _MODULE.fullmatch(line):
            load_range = match[1].decode(), int(match[2], 16), int(match[3])
            self._load_ranges.pop(load_range, None)
            self._load_ranges[load_range] = None
            if len(self._load_ranges) > _MAX_LOAD_RANGES:
                del self._load_ranges[next(iter(self._load_ranges))]
            return b''
        if match := _STACK.fullmatch(line):
            frames = self.stack([int(each, 16) for each in match[2].split()])
            line = b'  ' + match[1] + ''.join(
                f'\n    {frame}' for frame in frames).encode()
        elif match := _TRACE.fullmatch(line):
            line = match[1] + b' ' + ' < '.join(
                self.name(int(each, 16)) for each in match[2].split()).encode()
        return _PREFIX.sub(b'ehca-run: ', line) + b'\n'
