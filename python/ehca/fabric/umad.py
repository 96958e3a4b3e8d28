# SPDX-License-Identifier: GPL-2.0-or-later
"""Connect a host program to a fabric, through libumad2sim and ib-umad."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from ..errors import Error, Status

_NAME = re.compile(r'\w[\w.-]{0,49}', re.ASCII)
_LIBRARIES = Path('/usr/lib')
# The line of /proc/net/unix for the last socket that ib-umad binds.
_BOUND_SOCKET = re.compile(r'^\S+(?: +\S+){5} +(\d+) @(.+):out15@?$', re.M)
# With these variables, libumad2sim would use UDP or claim to be a subnet
# manager.
_UNSET_VARIABLES = 'IBSIM_SERVER_NAME', 'IBSIM_SERVER_PORT', 'SIM_SET_ISSM'


def _prefix() -> str:
    """Include the user ID, as all users share abstract sockets' names."""
    return f'ehca-{os.getuid()}-'


def check_name(fabric: str) -> None:
    if not _NAME.fullmatch(fabric):
        raise Error(Status.USAGE, f'{fabric!r} cannot name a fabric; use up '
                    "to 50 letters, digits, '_', '.' and '-'")


def socket_name(fabric: str) -> str:
    check_name(fabric)
    return _prefix() + fabric


def device_options(fabric: str, switch: str | None) -> list[str]:
    """QEMU's options for ib-umad on `switch`; None is the built-in one."""
    return ['-device', f'ib-umad,id=umad,socket={socket_name(fabric)}'
                       + (f',switch={switch}' if switch else '')]


def bound() -> dict[str, str]:
    """The inode of each ib-umad socket of any user, by the socket's name."""
    listing = os.fsdecode(Path('/proc/net/unix').read_bytes())
    return {name: inode for inode, name in _BOUND_SOCKET.findall(listing)}


def _own_open_files() -> set[str]:
    files = set()
    for process in Path('/proc').glob('[0-9]*'):
        with contextlib.suppress(OSError):
            if process.stat().st_uid == os.getuid():
                for fd in (process / 'fd').iterdir():
                    with contextlib.suppress(OSError):
                        files.add(os.readlink(fd))
    return files


def fabrics() -> dict[str, str]:
    """The socket of each of this user's fabrics, by the fabric's name.

    Anyone can bind any name, so a socket counts only if one of this user's
    processes has it open.
    """
    sockets, ours = bound(), _own_open_files()
    return {name.removeprefix(_prefix()): name
            for name, inode in sockets.items() if f'socket:[{inode}]' in ours}


def find(fabric: str | None) -> str:
    """The socket of the running fabric of that name, or of the only one."""
    running = fabrics()
    names = ', '.join(sorted(running))
    if fabric is None and len(running) == 1:
        fabric, = running
    if fabric in running:
        return running[fabric]
    if not running:
        raise Error(Status.USAGE, 'no fabric is open to the host; start one '
                    'with --fabric NAME or --sm opensm')
    raise Error(Status.USAGE, f'choose a fabric with --fabric: {names}'
                if fabric is None else
                f'there is no fabric {fabric!r}, only: {names}')


def _missing(what: str, package: str) -> Error:
    return Error(Status.USAGE, f"{what} is missing; install Debian's package "
                 f'{package}')


def program(name: str, package: str) -> str:
    """Find a tool on PATH or in /usr/sbin, where Debian installs these."""
    path = shutil.which(name, path=os.pathsep.join(
        [*os.get_exec_path(), '/usr/sbin']))
    if not path:
        raise _missing(repr(name), package)
    return os.path.abspath(path)


def variables(socket: str) -> dict[str, str]:
    """The environment variables that direct a program to that socket."""
    for library in sorted(_LIBRARIES.glob('*/umad2sim/libumad2sim.so')):
        # Without SIM_HOST, libumad2sim prints which node it has attached to.
        return {'LD_PRELOAD': str(library), 'IBSIM_SOCKNAME': socket,
                'SIM_HOST': 'host'}
    raise _missing('libumad2sim.so', 'libumad2sim0')


def environment(socket: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items()
            if name not in _UNSET_VARIABLES} | variables(socket)
