# SPDX-License-Identifier: GPL-2.0-or-later
"""Read ELF files, compressed or not.  Bad contents raise ValueError."""

import bz2
import functools
import lzma
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

PPC64 = 21
MACHINES = {3: 'x86', 20: '32-bit PowerPC', PPC64: 'ppc64', 22: 's390',
            40: 'ARM', 62: 'x86-64', 183: 'ARM64', 243: 'RISC-V'}
RELOCATABLE = 1
ALLOCATED, EXECUTABLE = 2, 4
_SYMBOL_TABLE = _FUNCTION = 2
# The size of both Elf64_Sym and Elf64_Rela.
_ROW_SIZE = 24
_SYMBOL = 'IBxHQQ'

_UNPACKERS: dict[bytes, tuple[str, Callable[[bytes], bytes] | None]] = {
    b'\x1f\x8b': ('gzip', lambda data: zlib.decompress(data, wbits=31)),
    b'BZh': ('bzip2', bz2.decompress),
    b'\xfd7zXZ': ('xz', lzma.decompress),
    b'\x5d\0\0': ('lzma', lzma.decompress),
    b'\x28\xb5\x2f\xfd': ('zstd', None),
    b'\x02\x21\x4c\x18': ('lz4', None),
    b'\x04\x22\x4d\x18': ('lz4', None),
    b'\x89LZO': ('lzop', None),
}


def unpack(data: bytes) -> bytes:
    """Decompress data; return the same object if it is not compressed."""
    for magic, (name, unpacker) in _UNPACKERS.items():
        if not data.startswith(magic):
            continue
        if not unpacker:
            raise ValueError(f'compressed with {name}; unpack it first')
        try:
            return unpacker(data)
        except (OSError, ValueError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f'damaged {name} data ({error})') from error
    return data


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class Symbol(NamedTuple):
    name: str
    is_function: bool
    section: int
    value: int
    size: int


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = unpack(data)
        if not self.data.startswith(b'\x7fELF'):
            raise ValueError('not an ELF file')
        self._word = 'Q' if self.data[4:5] == b'\2' else 'I'
        self.big_endian = self.data[5:6] == b'\2'
        self.type, self.machine, *self._table = self._fields(
            'HH4x W W W 10x HHH', 16)

    def _fields(self, layout: str, offset: int) -> tuple[int, ...]:
        """Unpack a structure, in which W is an address-sized word."""
        order = '>' if self.big_endian else '<'
        layout = layout.replace('W', self._word)
        try:
            return struct.unpack_from(order + layout, self.data, offset)
        except (struct.error, OverflowError) as error:
            raise ValueError('a truncated ELF file') from error

    @functools.cached_property
    def sections(self) -> list[Section]:
        _entry, _segments, table, stride, count, _names = self._table
        return [Section(*self._fields('II WWWW II W', table + index * stride))
                for index in range(count)]

    def _string(self, table: int, offset: int) -> str:
        if table >= len(self.sections):
            return ''
        start = self.sections[table].offset + offset
        return self.data[start:self.data.find(b'\0', start)].decode('latin-1')

    def name(self, section: Section) -> str:
        return self._string(self._table[-1], section.name)

    def section(self, name: str) -> bytes | None:
        for section in self.sections:
            if self.name(section) == name:
                return self.data[section.offset:section.offset + section.size]
        return None

    def _rows(self, section: Section, layout: str) -> list[tuple[int, ...]]:
        return [self._fields(layout, section.offset + offset)
                for offset in range(0, section.size, _ROW_SIZE)]

    def symbols(self) -> list[Symbol]:
        return [Symbol(self._string(table.link, name), info & 15 == _FUNCTION,
                       index, value, size)
                for table in self.sections if table.type == _SYMBOL_TABLE
                for name, info, index, value, size
                in self._rows(table, _SYMBOL)]

    def descriptor_entries(self) -> dict[tuple[int, int], tuple[int, int]]:
        """Map each ELFv1 function descriptor to the function's code.

        Keys and values are pairs of a section index and a symbol value.  Newer
        compilers give the code no symbol of its own.
        """
        entries = {}
        for index, section in enumerate(self.sections):
            if self.name(section) == '.rela.opd' and self.type == RELOCATABLE:
                symbols = dict(enumerate(self.symbols()))
                for at, info, addend in self._rows(section, 'QQq'):
                    if to := symbols.get(info >> 32):
                        entries[section.info, at] = (to.section,
                                                     to.value + addend)
            elif self.name(section) == '.opd' and self.type != RELOCATABLE:
                code = [(number, each) for number, each
                        in enumerate(self.sections) if each.flags & EXECUTABLE]
                for at in range(0, section.size, 8):
                    entry, = self._fields('Q', section.offset + at)
                    for number, each in code:
                        if 0 <= entry - each.address < each.size:
                            entries[index, section.address + at] = (number,
                                                                    entry)
        return entries

    def with_symbols_at_code(self) -> bytes:
        """A copy whose function symbols point at code, not descriptors."""
        data, entries = bytearray(self.data), self.descriptor_entries()
        for table in self.sections:
            if table.type != _SYMBOL_TABLE:
                continue
            for row, (name, info, index, value, _) in enumerate(
                    self._rows(table, _SYMBOL)):
                if name and (code := entries.get((index, value))):
                    # The symbol's size may be that of the descriptor, so store
                    # 0, which means unknown.
                    struct.pack_into(
                        f'>{_SYMBOL}', data, table.offset + row * _ROW_SIZE,
                        name, info & ~15 | _FUNCTION, code[0],
                        code[1] % (1 << 64), 0)
        return bytes(data)
