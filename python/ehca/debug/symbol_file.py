# SPDX-License-Identifier: GPL-2.0-or-later
"""Tell gdb the functions of a stripped x86-64 kernel."""

import struct
from collections.abc import Sequence

from ..linux import elf
from ..linux.symbols import Function

_HEADER, _SECTION, _SYMBOL = map(
    struct.Struct, ('<16sHHI16xQIHHHHHH', '<IIQQQQIIQQ', '<IBxHQQ'))
_PROGRAM, _SYMBOL_TABLE, _STRINGS, _NO_BITS = 2, 2, 3, 8
_GLOBAL_FUNCTION = 0x12
_SECTION_NAMES = b'\0.text\0.symtab\0.strtab\0'


def symbol_file(functions: Sequence[Function]) -> bytes:
    """An ELF file that has these symbols, in their order, and no code."""
    strings, table = bytearray(_SECTION_NAMES), bytearray(_SYMBOL.size)
    for start, end, name in functions:
        table += _SYMBOL.pack(len(strings), _GLOBAL_FUNCTION, 1, start,
                              end - start)
        strings += name.encode('latin-1') + b'\0'
    first, last = (functions[0].start, functions[-1].end) if functions else (
        0, 0)
    at, named = _HEADER.size + 4 * _SECTION.size, _SECTION_NAMES.index
    return b''.join([
        _HEADER.pack(elf.MAGIC + b'\2\1\1', _PROGRAM, elf.X86_64, 1,
                     _HEADER.size, 0, _HEADER.size, 0, 0, _SECTION.size, 4, 3),
        bytes(_SECTION.size),
        _SECTION.pack(named(b'.text'), _NO_BITS, elf.ALLOCATED
                      | elf.EXECUTABLE, first, 0, last - first, 0, 0, 1, 0),
        _SECTION.pack(named(b'.symtab'), _SYMBOL_TABLE, 0, 0, at, len(table),
                      3, 1, 8, _SYMBOL.size),
        _SECTION.pack(named(b'.strtab'), _STRINGS, 0, 0, at + len(table),
                      len(strings), 0, 0, 1, 0),
        table, strings])
