# SPDX-License-Identifier: GPL-2.0-or-later
"""Make the user's programs in an initramfs run, or say why one will not.

The shell says only "not found" of a program whose interpreter is missing.
"""

import contextlib
import posixpath
import stat
from pathlib import Path

from ..hardware import PSERIES
from ..kernel import Kernel
from . import elf
from .cpio import Archive, Entry

# Where Debian's cross toolchain has glibc and GCC's libraries
CROSS_LIBRARIES = Path('/usr/powerpc64-linux-gnu/lib')
CROSS_LIBRARIES_NEED = (3, 2)
# glibc opens this by itself, to cancel a thread or take a backtrace.
_UNWINDER = 'libgcc_s.so.1'
_MAX_NOTES = 10


def _add_libraries(archive: Archive, names: list[str]) -> None:
    """Add the host's libraries that the archive lacks, and their needs."""
    present = {posixpath.basename(path) for path in archive.entries}
    while names:
        name = names.pop()
        source = CROSS_LIBRARIES / name
        if name not in present and '/' not in name and source.is_file():
            present.add(name)
            archive.add_copy(f'lib/{name}', source)
            names += elf.Elf(source.read_bytes()).libraries()


def _complete_elf(archive: Archive, image: elf.Elf, kernel: Kernel,
                  borrowed: set[str]) -> str | None:
    """`borrowed` has the interpreters that were taken from the host."""
    platform = kernel.platform
    if (image.machine not in platform.machines
            or image.big_endian != platform.big_endian):
        machine = elf.MACHINES.get(image.machine, 'another machine')
        order = ('little-endian ' if image.machine == elf.PPC64
                 and not image.big_endian else '')
        return f'it is built for {order}{machine}'
    interpreter = image.interpreter()
    if not interpreter:
        return None
    if not archive.find(interpreter):
        source = CROSS_LIBRARIES / posixpath.basename(interpreter)
        if platform is not PSERIES or not source.is_file():
            return (f'it needs {interpreter}; give that and its libraries '
                    'with --overlay or --root')
        archive.add_copy(interpreter, source)
        borrowed.add(interpreter)
    # The host's libraries work only with the host's interpreter.
    if interpreter in borrowed:
        _add_libraries(archive, [_UNWINDER, *image.libraries()])
        if kernel.version < CROSS_LIBRARIES_NEED:
            return ("the host's glibc needs Linux 3.2; use guest-cc, or give "
                    'an older one with --overlay or --root')
    return None


def complete(archive: Archive, kernel: Kernel) -> dict[str, str]:
    """Add what dynamic programs need on this kernel.

    Return why some files will not run, by their names.
    """
    problems: dict[str, str] = {}
    borrowed: set[str] = set()
    programs: list[tuple[str, Entry]] = [
        (name, entry) for name, entry in archive.entries.items()
        if isinstance(entry.source, Path) and entry.mode & stat.S_IXUSR]
    for name, entry in programs:
        start, problem = entry.read(256), None
        if start.startswith(b'#!') and start.partition(b'\n')[0][-1:] == b'\r':
            problem = 'its lines end in CRLF'
        elif start.startswith(b'\xef\xbb\xbf#!'):
            problem = 'it starts with a byte order mark'
        elif start.startswith(elf.MAGIC):
            with contextlib.suppress(ValueError):
                problem = _complete_elf(archive, elf.Elf(entry.read()),
                                        kernel, borrowed)
        if problem:
            problems[name] = problem
    return problems


def notes(problems: dict[str, str]) -> list[str]:
    return [f'/{name} will not run in the guest: {problem}'
            for name, problem in list(problems.items())[:_MAX_NOTES]]
