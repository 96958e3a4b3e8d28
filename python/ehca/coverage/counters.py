# SPDX-License-Identifier: GPL-2.0-or-later
"""The memory that one machine's plugin counts in; see plugin/coverage.c."""

import array
import collections
import contextlib
import itertools
import os
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple, Self

from .. import host, paths
from ..linux.symbols import PAGE_SIZE
from ..qemu.properties import escape
from . import Coverage
from .code import Code, Counts
from .pages import Page

# The plugin's struct Page, and the size of its counts for one
_PAGE = struct.Struct(f'=II{PAGE_SIZE}s{PAGE_SIZE}s{PAGE_SIZE}s')
_COUNT_SIZE = 8
_COUNTS_SIZE = _COUNT_SIZE * PAGE_SIZE
# The places of a count's three lowest bytes
_LOW_BYTES = range(3) if sys.byteorder == 'little' else range(5, 8)
_NONZERO = bytes([0]) + bytes([1]) * 255
# The plugin compares words of this size.
_WORD_SIZE = 4
# One in this many of a page's words may differ in the guest.
_TOLERANCE = 16
# With fewer words to compare, a page could be mistaken for another.
_DISTINCTIVE_WORDS = 256


def _pattern(code: Code, page: Page) -> bytes:
    words = (page.mask.count(0xff) - page.padding) // _WORD_SIZE
    return _PAGE.pack(
        words // _TOLERANCE,
        words < _DISTINCTIVE_WORDS and page.address - PAGE_SIZE in code.pages,
        page.data, page.mask, b'')


class Instruction(NamedTuple):
    address: int
    size: int


class Pages:
    """The code that the plugin looks for.  Any number of QEMUs can share it.

    A set of instructions is an int, which has a byte of 1 for each.
    """

    def __init__(self, codes: Sequence[Code]) -> None:
        self._plugin = paths.existing(paths.COVERAGE_PLUGIN)
        self.codes = codes
        self._pages = [(code, address) for code in codes
                       for address in code.pages]
        self._step = min(code.alignment for code in codes)
        self._file = host.memory_file('pages', b''.join(
            _pattern(code, code.pages[address])
            for code, address in self._pages))

    def close(self) -> None:
        self._file.close()

    def new_counts(self) -> BinaryIO:
        file = host.memory_file('counts')
        file.truncate(len(self._pages) * _COUNTS_SIZE)
        return file

    def options(self, counts: BinaryIO) -> list[str]:
        return ['-plugin', f'file={escape(self._plugin.absolute())},pages='
                f'{host.path_of(self._file)},counts={host.path_of(counts)}']

    def _sizes(self, index: int) -> bytes:
        return os.pread(self._file.fileno(), PAGE_SIZE,
                        (index + 1) * _PAGE.size - PAGE_SIZE)

    def add(self, file: BinaryIO, total: Coverage) -> None:
        """Add the counts in a file of new_counts()."""
        counts = {code: Counts(collections.Counter(), {})
                  for code in self.codes}
        for index, (code, address) in enumerate(self._pages):
            runs = array.array('Q', os.pread(file.fileno(), _COUNTS_SIZE,
                                             index * _COUNTS_SIZE))
            sizes = self._sizes(index)
            for offset in itertools.compress(range(PAGE_SIZE), runs):
                counts[code].runs[address + offset] = runs[offset]
                counts[code].sizes[address + offset] = sizes[offset]
        for code, each in counts.items():
            total.add(code, each)

    def reached(self, file: BinaryIO) -> int:
        """The set of the instructions that have a count."""
        counts = os.pread(file.fileno(), len(self._pages) * _COUNTS_SIZE, 0)
        found = 0
        for place in _LOW_BYTES:
            found |= int.from_bytes(
                counts[place::self._step * _COUNT_SIZE].translate(_NONZERO),
                'little')
        return found

    def describe(self, instructions: int) -> dict[str, list[Instruction]]:
        """The instructions in a set, by the name of their Code."""
        found: dict[str, list[Instruction]] = {}
        flags = instructions.to_bytes(-(-instructions.bit_length() // 8),
                                      'little')
        slots = PAGE_SIZE // self._step
        for index, (code, address) in enumerate(self._pages):
            if 1 in (own := flags[index * slots:(index + 1) * slots]):
                sizes = self._sizes(index)
                found.setdefault(code.name, []).extend(
                    Instruction(address + offset, sizes[offset]) for offset in
                    itertools.compress(range(0, PAGE_SIZE, self._step), own))
        return found

    def set_of(self, described: Mapping[str, Sequence[Instruction]]) -> int:
        """The reverse of describe(), which leaves out unknown code."""
        starts = {(code.name, address): index * PAGE_SIZE
                  for index, (code, address) in enumerate(self._pages)}
        flags = bytearray(len(self._pages) * PAGE_SIZE // self._step)
        for name, instructions in described.items():
            for address, _ in instructions:
                offset = address % PAGE_SIZE
                if (start := starts.get((name, address - offset))) is not None:
                    flags[(start + offset) // self._step] = 1
        return int.from_bytes(flags, 'little')


class Counters:
    """Every QEMU that gets options() adds to the same counts.

    At the end of a `with`, they are added to `total`.
    """

    def __init__(self, codes: Sequence[Code], total: Coverage) -> None:
        self._pages, self._total = Pages(codes), total
        self._counts = self._pages.new_counts()

    def options(self) -> list[str]:
        return self._pages.options(self._counts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._counts, contextlib.closing(self._pages):
            self._pages.add(self._counts, self._total)
