# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run --gdb: a private gdb stub, and a gdb that knows the guest."""

import contextlib
import dataclasses
import json
import os
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from . import child, elf
from .config import Config
from .folder import private_folder
from .terminal import STDIN, STDOUT, say

GDB = 'gdb-multiarch'
# The launcher ends a run that has got past these.
_FAILURES = ['die', 'panic']


def _write_module(data: bytes, path: Path) -> list[tuple[int, str]]:
    """Returns the sections that the kernel loads, with their indices."""
    image = elf.Elf(data)
    # gdb would follow a descriptor in the file, where it is still empty.
    path.write_bytes(image.with_symbols_at_code())
    return [(index, image.name(section))
            for index, section in enumerate(image.sections)
            if section.flags & elf.ALLOCATED and section.size]


def _prepare(config: Config, socket: Path) -> list[str]:
    """Fill the socket's folder for gdb_script.py; returns gdb's command."""
    folder = socket.parent
    image, modules = config.code()
    (folder / 'guest').write_bytes(image)
    loadable = {}
    for name, data in modules.items():
        with contextlib.suppress(ValueError):
            loadable[name] = _write_module(data, folder / f'{name}.ko')
    loader, *failures = (
        config.linux.symbols.address(name) if config.kernel else None
        for name in ['module_finalize', *_FAILURES])
    (folder / 'plan.json').write_text(json.dumps({
        'socket': str(socket), 'modules': loadable, 'loader': loader,
        'failures': list(filter(None, failures))}))
    script = shutil.copy(Path(__file__).with_name('gdb_script.py'), folder)
    return [GDB, '-q', '-x', str(script),
            *(['-ex', 'continue'] if config.check == 'stop' else [])]


@contextlib.contextmanager
def _in_foreground(command: list[str]) -> Iterator[None]:
    """Ctrl-C is gdb's.  Whichever of gdb and the run ends, ends the other."""
    done = threading.Event()
    gdb = subprocess.Popen(child.mortal(command, 'TERM'))

    def interrupted(number: int, _frame: object) -> None:
        if gdb.returncode is not None and not done.is_set():
            raise SystemExit(128 + number)

    def watch() -> None:
        gdb.wait()
        if not done.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, interrupted)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        gdb.terminate()
        watcher.join(5)
        gdb.kill()
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def attached(config: Config, shell: bool) -> Iterator[Config]:
    """Gives a machine that waits for gdb.  A shell keeps the terminal."""
    with private_folder() as folder, contextlib.ExitStack() as stack:
        socket = folder / 'gdb.sock'
        command = _prepare(config, socket)
        found = shutil.which(GDB)
        if found and not shell and os.isatty(STDIN) and os.isatty(STDOUT):
            stack.enter_context(_in_foreground(command))
        else:
            say('the machine waits for gdb; '
                + ('' if found else f'install {GDB} and, ')
                + f'in another terminal, run:\n  {shlex.join(command)}')
        yield dataclasses.replace(config, gdb_socket=socket)
