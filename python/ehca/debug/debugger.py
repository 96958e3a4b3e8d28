# SPDX-License-Identifier: GPL-2.0-or-later
"""Write the files from which gdb_script.py loads a guest's symbols."""

import contextlib
import json
import shutil
from pathlib import Path

from .. import files, outputs
from ..launch import Launch
from ..linux import elf, package
from .debuginfo import KERNEL

GDB = 'gdb-multiarch'
# gdb breaks at these kernel functions, because the launcher ends the run once
# the kernel has panicked.
_FATAL_FUNCTIONS = ['die', 'panic']


def _write_module(data: bytes, debug_file: Path | None,
                  path: Path) -> list[tuple[int, str]]:
    """Write a module for gdb; return each loaded section's index and name."""
    image = elf.Elf(data)
    # gdb would read a function's address from its descriptor in the file,
    # which is zero until the module is relocated.
    outputs.replace(path, (elf.Elf(files.read(debug_file, package.MAX_FILE))
                           if debug_file else image).with_symbols_at_code())
    return [(index, image.name(section))
            for index, section in enumerate(image.sections)
            if section.flags & elf.ALLOCATED and section.size]


def prepare(launch: Launch, socket: Path) -> list[str]:
    """Fill the socket's folder for gdb_script.py; return gdb's command."""
    config, folder = launch.config, socket.parent
    debug_files = launch.debug_files
    if debug_file := debug_files.find(KERNEL, launch.guest_elf()):
        (folder / 'guest').symlink_to(debug_file)
    else:
        outputs.replace(folder / 'guest', launch.guest_elf())
    loadable = {}
    for name, data in launch.module_elfs().items():
        with contextlib.suppress(ValueError):
            loadable[name] = _write_module(
                data, debug_files.find(name, data), folder / f'{name}.ko')
    loader, *failures = (
        launch.symbols().address(name) if config.kernel else None
        for name in ['module_finalize', *_FATAL_FUNCTIONS])
    (folder / 'plan.json').write_text(json.dumps({
        'socket': str(socket), 'modules': loadable, 'loader': loader,
        'failures': list(filter(None, failures)),
        'sources': list(map(str, debug_files.source_folders))}))
    script = shutil.copy(Path(__file__).with_name('gdb_script.py'), folder)
    return [GDB, '-q', '-x', str(script),
            *(['-ex', 'continue'] if config.check == 'stop' else [])]
