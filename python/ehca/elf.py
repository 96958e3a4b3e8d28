# SPDX-License-Identifier: GPL-2.0-or-later
"""Read ELF files, compressed or not.  Bad contents raise ValueError."""

import bz2
import lzma
import struct
import zlib
from collections.abc import Callable

PPC64 = 21
MACHINES = {3: 'x86', 20: '32-bit PowerPC', PPC64: 'ppc64', 22: 's390',
            40: 'ARM', 62: 'x86-64', 183: 'ARM64', 243: 'RISC-V'}
RELOCATABLE = 1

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
    """Return data itself unless it is compressed."""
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

    def section(self, name: str) -> bytes | None:
        _entry, _segments, table, stride, count, names_index = self._table
        if names_index >= count:
            return None
        headers = [self._fields('I4x WWWW', table + index * stride)
                   for index in range(count)]
        names = headers[names_index][3]
        for name_offset, _flags, _address, offset, size in headers:
            if self.data.startswith(name.encode() + b'\0',
                                    names + name_offset):
                return self.data[offset:offset + size]
        return None
