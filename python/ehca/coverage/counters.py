# SPDX-License-Identifier: GPL-2.0-or-later
"""The memory that one machine's plugin counts in; see plugin/coverage.c."""

import array
import collections
import itertools
import os
import struct
from collections.abc import Sequence
from typing import Self

from .. import paths
from ..linux.symbols import PAGE_SIZE
from ..qemu.properties import escape
from . import Coverage
from .code import Code, Counts
from .pages import Page

# The plugin's struct Page
_PAGE = struct.Struct(f'=II{PAGE_SIZE}s{PAGE_SIZE}s{PAGE_SIZE}s'
                      f'{8 * PAGE_SIZE}s')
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
        page.data, page.mask, b'', b'')


class Counters:
    """Every QEMU that gets options() adds to the same counts.

    At the end of a `with`, they are added to `total`.
    """

    def __init__(self, codes: Sequence[Code], total: Coverage) -> None:
        self._plugin = paths.existing(paths.COVERAGE_PLUGIN)
        self._codes, self._total = codes, total
        self._file = open(os.memfd_create('coverage'), 'r+b')
        self._file.writelines(_pattern(code, page) for code in codes
                              for page in code.pages.values())
        self._file.flush()

    def options(self) -> list[str]:
        return ['-plugin', f'file={escape(self._plugin.absolute())},counters='
                f'/proc/{os.getpid()}/fd/{self._file.fileno()}']

    def _read(self, code: Code) -> Counts:
        counts = Counts(collections.Counter(), {})
        for address in code.pages:
            *_, sizes, packed = _PAGE.unpack(self._file.read(_PAGE.size))
            runs = array.array('Q', packed)
            for offset in itertools.compress(range(PAGE_SIZE), runs):
                counts.runs[address + offset] = runs[offset]
                counts.sizes[address + offset] = sizes[offset]
        return counts

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._file.seek(0)
            for code in self._codes:
                self._total.add(code, self._read(code))
