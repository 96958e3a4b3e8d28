# SPDX-License-Identifier: GPL-2.0-or-later
"""Read the symbols that a stripped x86-64 kernel has for its own use.

Linux's scripts/kallsyms.c writes these tables, each aligned to 8 bytes:

    count, names, markers, tokens, the tokens' index

The symbols' offsets and their base follow these from Linux 6.4 on, and come
before them from 4.6 on.  Nothing names the tables, so they are found by their
contents.
"""

import re
import struct
from collections.abc import Iterator

# Tokens 48 to 57 stand for the digits themselves.
_DIGITS = b''.join(b'%d\0' % digit for digit in range(10))
_TOKENS = 256
# A marker is the offset of every 256th name.
_NAMES_PER_MARKER = 256
_MARKER_STEPS = range(2 * _NAMES_PER_MARKER, 128 * _NAMES_PER_MARKER)
_MAX_MARKERS = 4096
# Linux 6.2 and 6.3 have 3 bytes for each name between markers and tokens.
_MAX_GAP = 4 << 20
_KERNEL_SPACE = 0xffffffff80000000
# The most bytes that the list of modules can take among the names
_SHORT_NAME = len('dmodules')


def _aligned(offset: int) -> int:
    return offset + -offset % 8


def _find_tokens(data: bytes) -> tuple[int, list[str], int]:
    """Where the tokens start, the tokens, and where their index ends."""
    for match in re.finditer(_DIGITS, data):
        end = match.start()
        for _ in range(ord('0'), _TOKENS):
            end = data.index(0, end) + 1
        index = struct.unpack_from(f'<{_TOKENS}H', data, _aligned(end))
        start = match.start() - index[ord('0')]
        tokens = data[start:end - 1].decode('latin-1').split('\0')
        if not index[0] and len(tokens) == _TOKENS:
            return start, tokens, _aligned(end) + 2 * _TOKENS
    raise ValueError('no tokens')


def _find_markers(data: bytes, tokens: int) -> tuple[int, list[int]]:
    """Where the markers start, and the markers."""
    for start in range(tokens - 8, max(tokens - _MAX_GAP, 0), -8):
        markers: list[int] = []
        for at in range(start, min(start + 4 * _MAX_MARKERS, tokens), 4):
            marker = int.from_bytes(data[at:at + 4], 'little')
            if not (marker - markers[-1] in _MARKER_STEPS if markers
                    else marker == 0):
                break
            markers.append(marker)
        if len(markers) > 8:
            return start, markers
    raise ValueError('no markers')


def _names(data: bytes, at: int, count: int) -> Iterator[tuple[int, int]]:
    """Where each name's tokens start and end."""
    for _ in range(count):
        length, at = data[at], at + 1
        if length & 0x80:
            length, at = length & 0x7f | data[at] << 7, at + 1
        yield at, at + length
        at += length


def _find_names(data: bytes, end: int, markers: list[int]) -> tuple[int, int]:
    """Where the names start, and their count, given where they end."""
    latest = _aligned(end - markers[-1])
    for start in range(latest, max(latest - _MARKER_STEPS.stop, 8), -8):
        count, = struct.unpack_from('<Q', data, start - 8)
        rest = count - _NAMES_PER_MARKER * (len(markers) - 1)
        if 0 < rest <= _NAMES_PER_MARKER:
            *_, (_, last) = _names(data, start + markers[-1], rest)
            if _aligned(last) == end:
                return start, count
    raise ValueError('no names')


def _addresses(data: bytes, count: int, names: int, after: int) -> list[int]:
    size = _aligned(4 * count)
    for start in after, names - 16 - size:
        base, = struct.unpack_from('<Q', data, start + size)
        if base >= _KERNEL_SPACE and not base % 4096:
            offsets = struct.unpack_from(f'<{count}i', data, start)
            if min(offsets) >= 0:
                return [base + offset for offset in offsets]
            # With CONFIG_KALLSYMS_ABSOLUTE_PERCPU
            return [base - 1 - offset if offset < 0 else offset
                    for offset in offsets]
    raise ValueError('no addresses')


def rows(data: bytes) -> list[tuple[int, str, str]]:
    """The address, type and name of all code and of data with short names.

    `data` is the section .rodata.  The list is empty if that has no tables.
    """
    try:
        tokens_start, tokens, index_end = _find_tokens(data)
        start, count = _find_names(data, *_find_markers(data, tokens_start))
        addresses = _addresses(data, count, start, index_end)
        text = data[:tokens_start].decode('latin-1')
        names = ((address, text[at:end].translate(tokens)) for address,
                 (at, end) in zip(addresses, _names(data, start, count))
                 if end - at <= _SHORT_NAME or tokens[data[at]][0] in 'tTwW')
        return [(address, name[0], name[1:]) for address, name in names]
    except (ValueError, IndexError, struct.error):
        return []
