# SPDX-License-Identifier: GPL-2.0-or-later
"""This script runs inside gdb, from a folder that debugger.py has filled.

It connects to QEMU, and adds each module's symbols as the kernel loads it.
"""

import contextlib
import importlib
import json
import os
import shlex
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
    address = int(gdb.parse_and_eval(f'${register}')) % (1 << 64) + offset
    return bytes(gdb.selected_inferior().read_memory(address, size))


class _ModuleLoadBreakpoint(gdb.Breakpoint):  # type: ignore[misc]
    """Adds a module's symbols before any of its code runs; never stops.

    It is set at Linux's module_finalize(header, sections, module).
    """

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(f"*{plan['loader']}", internal=True)
        self._modules, self._big_endian = plan['modules'], plan['big-endian']
        _, self._sections, self._module = plan['registers']
        # By module: the addresses of each section that gdb knows
        self._loaded: dict[str, dict[str, range]] = {}

    def _place(self, name: str, sections: dict[str, range]) -> None:
        path = shlex.quote(os.path.join(_FOLDER, f'{name}.ko'))
        # Remove only a file that was added: after a command that fails, gdb
        # would prompt while the guest runs.
        if name in self._loaded:
            gdb.execute(f'remove-symbol-file {path}', to_string=True)
        self._loaded[name] = sections
        gdb.execute(f'add-symbol-file {path}' + ''.join(
            f' -s {shlex.quote(section)} {span.start:#x}'
            for section, span in sections.items()), to_string=True)

    def stop(self) -> bool:
        name = _read(self._module, _MODULE_NAME, _MODULE_NAME_SIZE).partition(
            b'\0')[0].decode('latin-1')
        if name not in self._modules:
            return False
        new = {}
        for index, section, size in self._modules[name]:
            offset = index * _SECTION_HEADER_SIZE + _SECTION_ADDRESS
            start = int.from_bytes(_read(self._sections, offset, 8),
                                   'big' if self._big_endian else 'little')
            new[section] = range(start, start + size)
        code = [span for section, span in new.items() if '.text' in section]
        # Linux reuses the memory of a module's initialization code, and of an
        # unloaded module.  Of sections that overlap, gdb would ignore one.
        for other, sections in list(self._loaded.items()):
            kept = {section: old for section, old in sections.items()
                    if not any(old.start < span.stop and span.start < old.stop
                               for span in code)}
            if other != name and kept != sections:
                self._place(other, kept)
        self._place(name, new)
        return False


def _show_access(event: Any) -> None:
    """After the checker's stop, a SIGINT to gdb, show the last instruction."""
    if getattr(event, 'stop_signal', None) == 'SIGINT':
        # Let the launcher print the checker's report before gdb prompts.
        time.sleep(0.3)
        with contextlib.suppress(gdb.error):
            # On x86, nothing tells where the previous instruction starts.
            machine = gdb.selected_frame().architecture().name()
            gdb.execute('x/2i $pc - 4' if machine.startswith('powerpc')
                        else 'x/i $pc')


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
        _ModuleLoadBreakpoint(plan)
    for address in plan['failures']:
        gdb.Breakpoint(f'*{address:#x}')
    gdb.events.stop.connect(_show_access)


_connect()
