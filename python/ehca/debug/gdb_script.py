# SPDX-License-Identifier: GPL-2.0-or-later
"""This script runs inside gdb, from a folder that debugger.py has filled.

It connects to QEMU, and adds each module's symbols as the kernel loads it.
"""

import contextlib
import importlib
import json
import os
import shlex
import struct
import time
from typing import Any

gdb: Any = importlib.import_module('gdb')

_FOLDER = os.path.dirname(__file__)
# The size of Elf64_Shdr, and the offset of its sh_addr.
_SECTION_HEADER_SIZE, _SECTION_ADDRESS = 64, 16
# The offset and the size of `name` in Linux's struct module.
_MODULE_NAME, _MODULE_NAME_SIZE = 24, 56


def _read(register: str, offset: int, size: int) -> bytes:
    """Read guest memory at an offset from the address in a register."""
    address = int(gdb.parse_and_eval(register)) % (1 << 64) + offset
    return bytes(gdb.selected_inferior().read_memory(address, size))


class _ModuleLoadBreakpoint(gdb.Breakpoint):  # type: ignore[misc]
    """Adds a module's symbols before any of its code runs; never stops.

    It is set at Linux's module_finalize(header, sections, module).
    """

    def __init__(self, address: int, modules: dict[str, Any]) -> None:
        super().__init__(f'*{address}', internal=True)
        self._modules = modules
        self._loaded: set[str] = set()

    def stop(self) -> bool:
        name = _read('$r5', _MODULE_NAME, _MODULE_NAME_SIZE).partition(
            b'\0')[0].decode('latin-1')
        if name not in self._modules:
            return False
        path = shlex.quote(os.path.join(_FOLDER, f'{name}.ko'))
        command = f'add-symbol-file {path}'
        for index, section in self._modules[name]:
            address, = struct.unpack('>Q', _read(
                '$r4', index * _SECTION_HEADER_SIZE + _SECTION_ADDRESS, 8))
            command += f' -s {shlex.quote(section)} {address:#x}'
        # Remove only a file that was added: after a command that fails, gdb
        # would prompt while the guest runs.
        if name in self._loaded:
            gdb.execute(f'remove-symbol-file {path}', to_string=True)
        self._loaded.add(name)
        gdb.execute(command, to_string=True)
        return False


def _show_access(event: Any) -> None:
    """After the checker's stop, a SIGINT to gdb, show the last instruction."""
    if getattr(event, 'stop_signal', None) == 'SIGINT':
        # Let the launcher print the checker's report before gdb prompts.
        time.sleep(0.3)
        with contextlib.suppress(gdb.error):
            gdb.execute('x/2i $pc - 4')


def _connect() -> None:
    with open(os.path.join(_FOLDER, 'plan.json'), encoding='utf-8') as file:
        plan = json.load(file)
    while os.path.isdir(_FOLDER) and not os.path.exists(plan['socket']):
        time.sleep(0.05)
    for command in ('set confirm off', 'set pagination off',
                    'set breakpoint pending on', 'set remotetimeout 60',
                    f"file {shlex.quote(os.path.join(_FOLDER, 'guest'))}",
                    f"target remote {plan['socket']}"):
        gdb.execute(command)
    # A debuginfo package has the sources that it would install there.
    for folder in plan['sources'][-1:]:
        gdb.execute('set substitute-path /usr/src/debug '
                    + shlex.quote(folder))
    if plan['loader']:
        _ModuleLoadBreakpoint(plan['loader'], plan['modules'])
    for address in plan['failures']:
        gdb.Breakpoint(f'*{address:#x}')
    gdb.events.stop.connect(_show_access)


_connect()
