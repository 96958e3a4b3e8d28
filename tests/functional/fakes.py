# SPDX-License-Identifier: GPL-2.0-or-later
"""Files that look like kernels and modules to the launcher."""

import struct

RELEASE = '3.6.0-fake'
DRIVER = b'eHCA Infiniband Device Driver\0'
FEATURES = b'hvterm1\0TRAILER!!!\0instantiate-rtas\0'
BRANCH_TO_SELF = b'\x48\0\0\0'


def elf(section, body, order='>', machine=21, kind=2):
    """A 64-bit file whose one section is also its one segment."""
    names = b'\0' + section.encode() + b'\0'
    start = 64 + 56 + 2 * 64
    return b''.join([
        b'\x7fELF\2', b'\2' if order == '>' else b'\1', b'\1', bytes(9),
        struct.pack(order + 'HHIQQQIHHHHHH', kind, machine, 1, 0, 64, 64 + 56,
                    0, 64, 56, 1, 64, 2, 1),
        struct.pack(order + 'IIQQQQQQ', 1, 7, start, 0, 0, len(body),
                    len(body), 4),
        struct.pack(order + 'II16xQQ24x', 1, 1, start, len(body)),
        struct.pack(order + 'II16xQQ24x', 0, 3, start + len(body), len(names)),
        body, names])


def kernel(release=RELEASE, text=FEATURES + DRIVER, **header):
    """A kernel that starts, and then spins for ever."""
    banner = f'Linux version {release} (nobody)\n\0'.encode()
    return elf('.text', BRANCH_TO_SELF + banner + text, **header)


def module(depends='', vermagic=f'{RELEASE} SMP', **header):
    info = f'depends={depends}\0vermagic={vermagic}\0'
    return elf('.modinfo', info.encode(), kind=1, **header)
