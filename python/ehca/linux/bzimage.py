# SPDX-License-Identifier: GPL-2.0-or-later
"""Unpack an x86 kernel's bzImage.  Bad contents raise ValueError."""

import functools
import struct
import subprocess
import tempfile

from .. import files
from . import elf

# The fields of the setup header; see Linux's arch/x86/boot.rst.
_SETUP_SECTORS, _MAGIC, _PAYLOAD = 0x1f1, slice(0x202, 0x206), 0x248
_SECTOR_SIZE = 512
# The formats that Python cannot read, each with its tool and Debian's package
_TOOLS = {b'\x28\xb5\x2f\xfd': 'zstd', b'\x02\x21\x4c\x18': 'lz4',
          b'\x89LZO': 'lzop'}
_GZIP = b'\x1f\x8b'
_XEN_ELFNOTE_PHYS32_ENTRY = 18


def is_bzimage(data: bytes) -> bool:
    return data[_MAGIC] == b'HdrS'


def _run_tool(tool: str, payload: bytes, size: int) -> bytes:
    with tempfile.TemporaryFile() as file:
        file.write(payload)
        file.seek(0)
        try:
            process = subprocess.Popen([tool, '-dc'], stdin=file,
                                       stdout=subprocess.PIPE,
                                       stderr=subprocess.DEVNULL)
        except FileNotFoundError as error:
            raise ValueError(f"compressed with {tool}; install Debian's "
                             f'package {tool}') from error
        with process:
            assert process.stdout
            return process.stdout.read(size + 1)


@functools.lru_cache(maxsize=1)
def unpack(data: bytes, limit: int) -> bytes:
    """The ELF image inside."""
    try:
        offset, length = struct.unpack_from('<II', data, _PAYLOAD)
        start = (data[_SETUP_SECTORS] + 1) * _SECTOR_SIZE + offset
        # The build appends the unpacked size, unless gzip has.
        size, = struct.unpack_from('<I', data, start + length - 4)
    except struct.error as error:
        raise ValueError('a truncated bzImage') from error
    if size > limit:
        raise ValueError('unpacks to more than the limit of '
                         + files.size_text(limit))
    payload = data[start:start + length]
    if not payload.startswith(_GZIP):
        payload = payload[:-4]
    tool = _TOOLS.get(payload[:4])
    image = (_run_tool(tool, payload, size) if tool
             else files.unpack(payload, limit))
    if len(image) != size or not image.startswith(elf.MAGIC):
        raise ValueError('a damaged bzImage')
    return image


def has_pvh_entry(image: elf.Elf) -> bool:
    """Whether QEMU can boot this vmlinux without a bzImage around it."""
    return (struct.pack('<I', _XEN_ELFNOTE_PHYS32_ENTRY) + b'Xen\0'
            in (image.section('.notes') or b''))
