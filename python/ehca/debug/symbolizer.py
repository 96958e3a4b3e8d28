# SPDX-License-Identifier: GPL-2.0-or-later
"""Name the addresses of the stacks in QEMU's log."""

import re
from collections.abc import Mapping

from ..linux.symbols import Table, table

_ADDRESSES = rb'((?: 0x[0-9a-f]+)+)'
_STACK = re.compile(rb'  ((?:allocated |freed )?at)' + _ADDRESSES)
_TRACE = re.compile(rb'(.*ehca_hcall_stack ehca\d+: \w+ at)' + _ADDRESSES)
_MODULE = re.compile(
    rb'.*info: ehca: module (\S+) at (0x[0-9a-f]+), (\d+) bytes')
# QEMU's prefix on an adapter's messages, which the launcher's replaces.
_PREFIX = re.compile(rb'^qemu-system-ppc64: (?:info: )?(?=(warning: )?ehca\d)')


class Symbolizer:
    """Replaces the addresses of stacks in QEMU's log with function names.

    The log also says where Linux has loaded each module.
    """

    def __init__(self, kernel: Table, modules: Mapping[str, bytes]) -> None:
        self._kernel, self._modules = kernel, modules
        # An ordered set of (module, start, size), the newest last.  Unloaded
        # modules stay in it, as a stack may have been saved before the unload.
        self._load_ranges: dict[tuple[str, int, int], None] = {}
        self._rest = b''

    def name(self, address: int) -> str:
        for module, start, size in reversed(self._load_ranges):
            if 0 <= address - start < size:
                name = table(self._modules.get(module, b'')).name(
                    address - start)
                return f'{name or hex(address - start)} [{module}]'
        return self._kernel.name(address) or hex(address)

    def _frames(self, addresses: bytes) -> list[bytes]:
        return [self.name(int(address, 16)).encode()
                for address in addresses.split()]

    def _line(self, line: bytes) -> bytes:
        if match := _MODULE.fullmatch(line):
            load_range = match[1].decode(), int(match[2], 16), int(match[3])
            self._load_ranges.pop(load_range, None)
            self._load_ranges[load_range] = None
            return b''
        if match := _STACK.fullmatch(line):
            line = b'\n    '.join([b'  ' + match[1], *self._frames(match[2])])
        elif match := _TRACE.fullmatch(line):
            line = match[1] + b' ' + b' < '.join(self._frames(match[2]))
        return _PREFIX.sub(b'ehca-run: ', line) + b'\n'

    def feed(self, data: bytes) -> bytes:
        """Return the complete lines, rewritten.  b'' flushes a partial one."""
        *lines, rest = (self._rest + data).split(b'\n')
        self._rest = rest if data else b''
        return b''.join(map(self._line, lines)) if data else rest
