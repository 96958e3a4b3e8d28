# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs inside gdb, from a folder that debugger.py has filled.

It connects, and adds each module's symbols as the kernel loads it.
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
_SECTION_HEADER_SIZE, _SECTION_ADDRESS = 64, 16
_MODULE_NAME, _MODULE_NAME_SIZE = 24, 56


def _read(register: str, offset: int, size: int) -> bytes:
    address = int(gdb.parse_and_eval(register)) % (1 << 64) + offset
    return bytes(gdb.selected_inferior().read_memory(address, size))


class _ModuleLoadBreakpoint(gdb.Breakpoint):  # type: ignore[misc]
    """At module_finalize(header, sections, module), before any code runs."""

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
        # After a command that fails, gdb would prompt while the guest runs.
        if name in self._loaded:
            gdb.execute(f'remove-symbol-file {path}', to_string=True)
        self._loaded.add(name)
        gdb.execute(command, to_string=True)
        return False


def _show_access(event: Any) -> None:
    """The checker's stop looks like an interrupt."""
    if getattr(event, 'stop_signal', None) == 'SIGINT':
        # Its report, which the launcher prints, should not bury the prompt.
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
    if plan['loader']:
        _ModuleLoadBreakpoint(plan['loader'], plan['modules'])
    for address in plan['failures']:
        gdb.Breakpoint(f'*{address:#x}')
    gdb.events.stop.connect(_show_access)


_connect()
