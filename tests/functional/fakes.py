# SPDX-License-Identifier: GPL-2.0-or-later
"""Files that look like kernels and modules to the launcher."""

import lzma
import struct

RELEASE = '3.6.0-fake'
DRIVER = (b'eHCA Infiniband Device Driver\0'
          b'ib_ehca.nr_ports\0ib_ehca.debug_level\0')
FEATURES = b'hvterm1\0TRAILER!!!\0instantiate-rtas\0'
QIB = b'ib_qib.ibmtu\0'
X86_FEATURES = b'serial8250\0TRAILER!!!\0'
X86 = {'order': '<', 'machine': 62}
BRANCH_TO_SELF = b'\x48\0\0\0'
SECTION_TYPES = {'.symtab': 2, '.strtab': 3}


def elf(section, body, order='>', machine=21, kind=2, more=None):
    """A 64-bit file whose first section is also its one segment.

    `more` has further sections by name; a .symtab must precede its .strtab.
    """
    sections = {section: body, **(more or {})}
    names = b''.join(b'\0' + name.encode() for name in sections) + b'\0'
    count = len(sections) + 1
    start = at = 64 + 56 + count * 64
    table, name_at = [], 1
    for index, (name, data) in enumerate(sections.items()):
        table.append(struct.pack(
            order + 'II16xQQI20x', name_at, SECTION_TYPES.get(name, 1), at,
            len(data), index + 1 if name == '.symtab' else 0))
        at += len(data)
        name_at += len(name) + 1
    return b''.join([
        b'\x7fELF\2', b'\2' if order == '>' else b'\1', b'\1', bytes(9),
        struct.pack(order + 'HHIQQQIHHHHHH', kind, machine, 1, 0, 64, 64 + 56,
                    0, 64, 56, 1, 64, count, count - 1),
        struct.pack(order + 'IIQQQQQQ', 1, 7, start, 0, 0, len(body),
                    len(body), 4),
        *table, struct.pack(order + 'II16xQQ24x', 0, 3, at, len(names)),
        *sections.values(), names])


def kernel(release=RELEASE, text=FEATURES + DRIVER, **header):
    """A kernel that starts, and then spins for ever."""
    banner = f'Linux version {release} (nobody)\n\0'.encode()
    return elf('.text', BRANCH_TO_SELF + banner + text, **header)


def module(depends='', vermagic=f'{RELEASE} SMP', name='', imports=(),
           exports=(), parameters=(), alias='', **header):
    info = f'depends={depends}\0vermagic={vermagic}\0' + ''.join(
        f'parmtype={each}:int\0' for each in parameters)
    info += f'alias={alias}\0' if alias else ''
    strings = ''.join(f'\0{each}' for each in imports).encode() + b'\0'
    return elf('.modinfo', info.encode(), kind=1, more={
        '.gnu.linkonce.this_module': bytes(24) + name.encode() + bytes(56),
        '__ksymtab_strings': '\0'.join(exports).encode(),
        '.symtab': b''.join(
            struct.pack('>IB19x', strings.index(f'\0{each}\0'.encode()) + 1,
                        0x10) for each in imports),
        '.strtab': strings}, **header)


def x86_kernel(text=X86_FEATURES + QIB, pvh=True):
    notes = struct.pack('<III4sQ', 4, 8, 18, b'Xen', 0) if pvh else b''
    return kernel(text=text, more={'.notes': notes}, **X86)


def bzimage(image, compress=lzma.compress, size=None):
    payload = compress(image) + struct.pack('<I', size or len(image))
    header = bytearray(1024)
    header[0x1f1], header[0x202:0x206] = 1, b'HdrS'
    struct.pack_into('<II', header, 0x248, 0, len(payload))
    return bytes(header) + payload


MODULAR = kernel(text=FEATURES)


def write_tree(folder, files):
    """Write files by their relative names, and return the folder."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
