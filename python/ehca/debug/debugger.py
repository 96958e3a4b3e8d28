# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run --gdb: a private gdb stub, and a gdb that knows the guest."""

import contextlib
import json
import shutil
from pathlib import Path

from ..launch import Launch
from ..linux import elf

GDB = 'gdb-multiarch'
# The launcher ends a run that has got past these.
_FATAL_FUNCTIONS = ['die', 'panic']


def _write_module(data: bytes, path: Path) -> list[tuple[int, str]]:
    """Returns the sections that the kernel loads, with their indices."""
    image = elf.Elf(data)
    # gdb would follow a descriptor in the file, where it is still empty.
    path.write_bytes(image.with_symbols_at_code())
    return [(index, image.name(section))
            for index, section in enumerate(image.sections)
            if section.flags & elf.ALLOCATED and section.size]


def prepare(launch: Launch, socket: Path) -> list[str]:
    """Fill the socket's folder for gdb_script.py; returns gdb's command."""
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
