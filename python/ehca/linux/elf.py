# SPDX-License-Identifier: GPL-2.0-or-later
"""Read ELF files.  Bad contents raise ValueError."""

import functools
import re
import struct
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


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        if data[:len(MAGIC)] != MAGIC:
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
        return self.data[start:start + _MAX_NAME].partition(b'\0')[0].decode(
            'latin-1')

    def name(self, section: Section) -> str:
        return self._string(self._table[-1], section.name)

    def contents(self, section: Section) -> bytes:
        return self.data[section.offset:section.offset + section.size]

    def section(self, name: str) -> bytes | None:
        for section in self.sections:
            if self.name(section) == name:
                return self.contents(section)
        return None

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
        return [self._string(section.link, value) for section in self.sections
                if self.name(section) == '.dynamic'
                for tag, value in self._rows(section, 'WW') if tag == _NEEDED]

    def _rows(self, section: Section, layout: str) -> list[tuple[int, ...]]:
        size = struct.calcsize('>' + layout.replace('W', self._word))
        if section.size > size * _MAX_ROWS:
            raise ValueError('has a table that is longer than the limit of '
                             f'{_MAX_ROWS} rows')
        return [self._fields(layout, section.offset + offset)
                for offset in range(0, section.size, size)]

    def symbols(self) -> list[Symbol]:
        tables = [each for each in self.sections if each.type == _SYMBOL_TABLE]
        return [Symbol(self._string(table.link, name), info & 15 == _FUNCTION,
                       index, value, size, info >> 4 == _WEAK)
                for table in tables[:1] for name, info, index, value, size
                in self._rows(table, _SYMBOL)]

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
        return {symbol.name.removeprefix('.') for symbol in self.symbols()
                if not (symbol.section or symbol.is_weak)} - {'', 'TOC.'}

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
