# SPDX-License-Identifier: GPL-2.0-or-later
"""Write the files from which gdb_script.py loads a guest's symbols."""

import contextlib
import json
import shutil
from pathlib import Path

from .. import files, outputs
from ..hardware import Q35
from ..launch import Launch
from ..linux import elf, package, symbols
from .debuginfo import KERNEL
from .symbol_file import symbol_file

GDB = 'gdb-multiarch'


def _write_module(data: bytes, debug_file: Path | None,
                  path: Path) -> list[tuple[int, str, int]]:
    """Write a module for gdb; return each section's index, name and size."""
    image = elf.Elf(data)
    # gdb would read a function's address from its descriptor in the file,
    # which is zero until the module is relocated.
    outputs.replace(path, (elf.Elf(files.read(debug_file, package.MAX_FILE))
                           if debug_file else image).with_symbols_at_code())
    return [(index, image.name(section), section.size)
            for index, section in enumerate(image.sections)
            if section.flags & elf.ALLOCATED and section.size]


def prepare(launch: Launch, socket: Path) -> list[str]:
    """Fill the socket's folder for gdb_script.py; return gdb's command."""
    config, folder = launch.config, socket.parent
    debug_files, platform = launch.debug_files, launch.platform
    if debug_file := debug_files.find(KERNEL, launch.guest_elf()):
        (folder / 'guest').symlink_to(debug_file)
    elif platform is Q35 and not symbols.table(launch.guest_elf()).functions():
        outputs.replace(folder / 'guest',
                        symbol_file(launch.symbols().functions()))
    else:
        outputs.replace(folder / 'guest', launch.guest_elf())
    loadable = {}
    for name, data in launch.module_elfs().items():
        with contextlib.suppress(ValueError):
            loadable[name] = _write_module(
                data, debug_files.find(name, data), folder / f'{name}.ko')
    # gdb breaks at an oops and at a panic, after which the run would end.
    loader, *failures = (
        launch.symbols().address(name) if config.kernel else None
        for name in ['module_finalize', platform.oops_function, 'panic'])
    (folder / 'plan.json').write_text(json.dumps({
        'socket': str(socket), 'modules': loadable, 'loader': loader,
        'registers': platform.argument_registers,
        'big-endian': platform.big_endian,
        'failures': list(filter(None, failures)),
        'sources': list(map(str, debug_files.source_folders))}))
    script = shutil.copy(Path(__file__).with_name('gdb_script.py'), folder)
    return [GDB, '-q', '-x', str(script),
            *(['-ex', 'continue'] if config.check == 'stop' else [])]
