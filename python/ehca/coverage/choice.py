# SPDX-License-Identifier: GPL-2.0-or-later
"""Find the code that a machine's Config asks to cover."""

import functools
import threading
from pathlib import Path

from ..debug import lines
from ..debug.debuginfo import KERNEL
from ..errors import Error, Status
from ..hardware import CARDS, EHCA
from ..launch import Launch, LinuxLaunch
from ..linux import symbols
from ..linux.module import canonical
from .code import Code

_BUILTIN_GUEST = 'guest'
# How most names of the eHCA driver's functions begin
_DRIVER_FUNCTIONS = r'(ehca|hcp|hipz|ipz)_'
# The nodes of a run start at the same time, and share their Code.
_lock = threading.Lock()


@functools.lru_cache(maxsize=64)
def _code(name: str, data: bytes, debug_file: Path | None,
          source_folders: tuple[Path, ...], system_map: Path | None,
          names: str) -> Code:
    table = symbols.system_map(system_map) if system_map else None
    try:
        code = Code(
            name, data, table or symbols.table(data), lines.of_image(data)
            or (lines.of_file(debug_file) if debug_file else None),
            names=names, source_folders=source_folders)
    except ValueError as error:
        raise Error(Status.USAGE, f'cannot cover {name}: {error}') from error
    if not code.pages:
        raise Error(Status.USAGE, f'cannot cover {name}: no symbol names any '
                    'of its functions')
    return code


def find(launch: Launch, name: str, driver: str) -> Code:
    debug_files = launch.debug_files
    owner, data, names, system_map = name, launch.module_elf(name), '', None
    if launch.config.kernel is None:
        owner, data = KERNEL, launch.guest_elf()
    elif data is None and name == driver:
        if (card := CARDS[launch.config.card]) is not EHCA:
            raise Error(Status.USAGE, f'cannot cover {name}: the '
                        f"{card.title}'s driver must be a module")
        owner, data, names = KERNEL, launch.guest_elf(), _DRIVER_FUNCTIONS
        if not symbols.table(data).functions():
            system_map = launch.kernel.system_map
    if not data:
        raise Error(Status.USAGE, f'cannot cover {name}: ' + (
            'the guest has no such module' if data is None
            else 'the guest has two different files of that module'))
    with _lock:
        return _code(name, data, debug_files.find(owner, data),
                     tuple(debug_files.source_folders), system_map, names)


@functools.lru_cache(maxsize=64)
def _prepared(code: Code) -> Code:
    """Read the debug information beside the run."""
    threading.Thread(target=code.prepare, daemon=True).start()
    return code


def covered(launch: Launch) -> list[Code]:
    if not isinstance(launch, LinuxLaunch):
        return [_prepared(find(launch, _BUILTIN_GUEST, ''))]
    driver = launch.selection.driver
    names = [canonical(name.removesuffix('.ko'))
             for name in launch.config.cover]
    return [_prepared(find(launch, name, driver))
            for name in dict.fromkeys(names or [driver])]
