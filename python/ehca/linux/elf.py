# SPDX-License-Identifier: GPL-2.0-or-later
"""Read ELF files.  Bad contents raise ValueError."""

import functools
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

MAGIC = b'\x7fELF'
X86, PPC, PPC64, X86_64 = 3, 20, 21, 62
MACHINES = {X86: 'x86', PPC: '32-bit PowerPC', PPC64: 'ppc64', 22: 's390',
            40: 'ARM', X86_64: 'x86-64', 183: 'ARM64', 243: 'RISC-V'}
RELOCATABLE = 1
ALLOCATED, EXECUTABLE, _MERGED = 2, 4, 16
_EXPORTS = '__ksymtab_strings'
_SYMBOL_TABLE = _FUNCTION = 2
# The size of both Elf64_Sym and Elf64_Rela.
_ROW_SIZE = 24
_SYMBOL = 'IBxHQQ'
_NULL, _RELOCATIONS, _NO_BITS, _WEAK, _NEEDED = 0, 4, 8, 2, 1
# Elf64_Ehdr's size, the places of e_shoff and sh_offset, and an alignment that
# suits any table in a file
_HEADER_SIZE, _TABLE_OFFSET, _SECTION_OFFSET, _FILE_ALIGNMENT = 64, 40, 24, 16
_DEBUG_SECTION = re.compile(r'(\.rela)?\.z?debug_')
# Limits on what is read of a damaged file: the rows of a table, the bytes of
# a name, and the bytes of a section of strings.
_MAX_ROWS, _MAX_NAME, _MAX_STRINGS = 1_000_000, 256, 4 << 20
_TRUNCATED = 'a truncated ELF file'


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
    is_weak: bool


# A Symbol as a plain tuple, which is faster to make
SymbolRow = tuple[str, bool, int, int, int, bool]


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        if data[:len(MAGIC)] != MAGIC:
            raise ValueError('not an ELF file')
        self._word = 'Q' if self.data[4:5] == b'\2' else 'I'
        self.big_endian = self.data[5:6] == b'\2'
        self.type, self.machine, *self._table = self._fields(
            'HH4x W W W 10x HHH', 16)

    def _layout(self, layout: str) -> str:
        """The struct format of a layout, where W is an address-sized word."""
        order = '>' if self.big_endian else '<'
        return order + layout.replace('W', self._word)

    def _fields(self, layout: str, offset: int) -> tuple[int, ...]:
        try:
            return struct.unpack_from(self._layout(layout), self.data, offset)
        except (struct.error, OverflowError) as error:
            raise ValueError(_TRUNCATED) from error

    @functools.cached_property
    def sections(self) -> list[Section]:
        _entry, _segments, table, stride, count, _names = self._table
        return [Section(*self._fields('II WWWW II W', table + index * stride))
                for index in range(count)]

    def _strings_at(self, table: int, offsets: Iterable[int]) -> list[str]:
        if table >= len(self.sections):
            return ['' for _ in offsets]
        data, start = self.data, self.sections[table].offset
        return [data[(at := start + offset):at + _MAX_NAME].partition(
            b'\0')[0].decode('latin-1') for offset in offsets]

    @functools.cached_property
    def _section_names(self) -> dict[int, str]:
        offsets = [section.name for section in self.sections]
        return dict(zip(offsets, self._strings_at(self._table[-1], offsets)))

    def name(self, section: Section) -> str:
        return self._section_names[section.name]

    def contents(self, section: Section) -> bytes:
        return self.data[section.offset:section.offset + section.size]

    def section(self, name: str) -> bytes | None:
        for section in self.sections:
            if self.name(section) == name:
                return self.contents(section)
        return None

    def find(self, text: bytes) -> int:
        """As bytes.find(), but debug information is not searched."""
        start = 0
        for section in sorted(self.sections, key=lambda each: each.offset):
            if section.type != _NO_BITS and _DEBUG_SECTION.match(
                    self.name(section)):
                if (at := self.data.find(text, start, section.offset)) >= 0:
                    return at
                start = max(start, section.offset + section.size)
        return self.data.find(text, start)

    def strings(self, name: str) -> list[str]:
        """The strings in a section."""
        data = (self.section(name) or b'')[:_MAX_STRINGS]
        return list(filter(None, data.decode(errors='replace').split('\0')))

    @property
    def has_debug_information(self) -> bool:
        return any(self.name(each) in ('.debug_info', '.zdebug_info')
                   and each.type != _NO_BITS for each in self.sections)

    def without_debug_information(self) -> bytes:
        """A 64-bit object file, with those sections empty in their places."""
        _entry, _segments, table, stride, _count, _names = self._table
        word = struct.Struct('>Q' if self.big_endian else '<Q')
        data = bytearray(self.data[:_HEADER_SIZE])
        headers = bytearray(
            self.data[table:table + stride * len(self.sections)])
        for index, section in enumerate(self.sections):
            if section.type in (_NULL, _NO_BITS):
                contents, size = b'', section.size
            elif _DEBUG_SECTION.match(self.name(section)):
                contents, size = b'', 0
            else:
                contents, size = self.contents(section), section.size
            data += bytes(-len(data) % _FILE_ALIGNMENT)
            if section.type != _NULL:
                place = index * stride + _SECTION_OFFSET
                word.pack_into(headers, place, len(data))
                word.pack_into(headers, place + word.size, size)
            data += contents
            if len(data) > len(self.data) + _FILE_ALIGNMENT * index:
                raise ValueError('its sections overlap')
        data += bytes(-len(data) % _FILE_ALIGNMENT)
        word.pack_into(data, _TABLE_OFFSET, len(data))
        return bytes(data + headers)

    def build_id(self) -> bytes | None:
        """A kernel has the note among others, and any other file by itself."""
        head = struct.pack('>I' if self.big_endian else '<I', 3) + b'GNU\0'
        notes = self.section('.note.gnu.build-id') or self.section('.notes')
        return (notes or b'').partition(head)[2][:16] or None

    def interpreter(self) -> str | None:
        return next(iter(self.strings('.interp')), None)

    def libraries(self) -> list[str]:
        """The shared libraries that a program or a library needs."""
        return [name for section in self.sections
                if self.name(section) == '.dynamic'
                for name in self._strings_at(section.link, [
                    value for tag, value in self._rows(section, 'WW')
                    if tag == _NEEDED])]

    def _rows(self, section: Section, layout: str) -> list[tuple[int, ...]]:
        row = struct.Struct(self._layout(layout))
        if section.size > row.size * _MAX_ROWS:
            raise ValueError('has a table that is longer than the limit of '
                             f'{_MAX_ROWS} rows')
        size = section.size + -section.size % row.size
        data = self.data[section.offset:section.offset + size]
        if len(data) < size:
            raise ValueError(_TRUNCATED)
        return list(row.iter_unpack(data))

    @functools.cached_property
    def _symbol_table(self) -> tuple[int, list[tuple[int, ...]]]:
        """The index of the section with the names, and the rows."""
        return next(((each.link, self._rows(each, _SYMBOL))
                     for each in self.sections if each.type == _SYMBOL_TABLE),
                    (0, []))

    def _named(self, rows: list[tuple[int, ...]]) -> list[SymbolRow]:
        names = self._strings_at(self._symbol_table[0],
                                 [row[0] for row in rows])
        return [
            (name, info & 15 == _FUNCTION, index, value, size,
             info >> 4 == _WEAK)
            for name, (_, info, index, value, size) in zip(names, rows)]

    @functools.cached_property
    def symbol_rows(self) -> list[SymbolRow]:
        """As symbols(), but faster for the many that a kernel has."""
        return self._named(self._symbol_table[1])

    def symbol_value(self, name: str, size: int) -> int | None:
        """The value of the symbol with this name and size, if any."""
        # Filter by size first, as decoding every name is slow.
        rows = [row for row in self._symbol_table[1] if row[-1] == size]
        return next((value for each, _, _, value, _, _ in self._named(rows)
                     if each == name), None)

    def symbols(self) -> list[Symbol]:
        return list(map(Symbol._make, self.symbol_rows))

    def relocations(self, index: int) -> list[tuple[int, int]]:
        """The offset and the type of each relocation of a module's section."""
        return [(offset, info & 0xffffffff) for table in self.sections
                if (table.type, table.info) == (_RELOCATIONS, index)
                and self.type == RELOCATABLE
                for offset, info, _ in self._rows(table, 'QQq')]

    def relocation_targets(self, index: int) -> list[tuple[int, int]]:
        """The section and the offset that each relocation of one points at."""
        rows = [row for table in self.sections
                if (table.type, table.info) == (_RELOCATIONS, index)
                for row in self._rows(table, 'QQq')]
        symbols = dict(enumerate(self.symbols())) if rows else {}
        return [(to.section, to.value + addend) for _, info, addend in rows
                if (to := symbols.get(info >> 32))]

    def exports(self) -> set[str]:
        """The symbols that a kernel or a module offers to modules.

        From Linux 5.6 on, the linker stores a name within any other that ends
        alike, so the end of each name counts too.
        """
        names = set(self.strings(_EXPORTS))
        if any(each.flags & _MERGED and self.name(each) == _EXPORTS
               for each in self.sections):
            names = {name[at:] for name in names if len(name) <= _MAX_NAME
                     for at in range(len(name))}
        return names

    def imports(self) -> set[str]:
        """The symbols that a module cannot load without."""
        return {name.removeprefix('.')
                for name, _, section, _, _, is_weak in self.symbol_rows
                if not (section or is_weak)} - {'', 'TOC.'}

    def descriptor_entries(self) -> dict[tuple[int, int], tuple[int, int]]:
        """Map each ELFv1 function descriptor to the function's code.

        Keys and values are pairs of a section index and a symbol value.  Newer
        compilers give the code no symbol of its own.
        """
        entries = {}
        for index, section in enumerate(self.sections):
            if self.name(section) == '.rela.opd' and self.type == RELOCATABLE:
                symbols = dict(enumerate(self.symbol_rows))
                for at, info, addend in self._rows(section, 'QQq'):
                    if to := symbols.get(info >> 32):
                        _, _, number, value, _, _ = to
                        entries[section.info, at] = number, value + addend
            elif self.name(section) == '.opd' and self.type != RELOCATABLE:
                words = self._rows(section, 'Q')
                for number, code in enumerate(self.sections):
                    if code.flags & EXECUTABLE:
                        start, end = code.address, code.address + code.size
                        entries |= {
                            (index, section.address + 8 * at): (number, entry)
                            for at, (entry,) in enumerate(words)
                            if start <= entry < end}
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
