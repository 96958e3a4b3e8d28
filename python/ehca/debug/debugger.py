# SPDX-License-Identifier: GPL-2.0-or-later
"""Write the files from which gdb_script.py loads a guest's symbols."""

import contextlib
import json
import shutil
from pathlib import Path

from ..launch import Launch
from ..linux import elf

GDB = 'gdb-multiarch'
# gdb breaks at these kernel functions, because the launcher ends the run once
# the kernel has panicked.
_FATAL_FUNCTIONS = ['die', 'panic']


def _write_module(data: bytes, path: Path) -> list[tuple[int, str]]:
    """Write a module for gdb; return each loaded section's index and name."""
    image = elf.Elf(data)
    # gdb would read a function's address from its descriptor in the file,
    # which is zero until the module is relocated.
    path.write_bytes(image.with_symbols_at_code())
    return [(index, image.name(section))
            for index, section in enumerate(image.sections)
            if section.flags & elf.ALLOCATED and section.size]


def prepare(launch: Launch, socket: Path) -> list[str]:
    """Fill the socket's folder for gdb_script.py; return gdb's command."""
    config, folder = launch.config, socket.parent
    (folder / 'guest').write_bytes(launch.guest_elf())
    loadable = {}
    for name, data in launch.module_elfs().items():
        with contextlib.suppress(ValueError):
            loadable[name] = _write_module(data, folder / f'{name}.ko')
    loader, *failures = (
        launch.symbols().address(name) if config.kernel else None
        for name in ['module_finalize', *_FATAL_FUNCTIONS])
    (folder / 'plan.json').write_text(json.dumps({
        'socket': str(socket), 'modules': loadable, 'loader': loader,
        'failures': list(filter(None, failures))}))
    script = shutil.copy(Path(__file__).with_name('gdb_script.py'), folder)
    return [GDB, '-q', '-x', str(script),
            *(['-ex', 'continue'] if config.check == 'stop' else [])]
