# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU process that ends with this process and uses no temporary files.

Its images are memfds and its channels are socket pairs, so there is nothing to
remove even if this process is killed.
"""

import contextlib
import os
import selectors
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .. import host
from ..errors import Error, Status
from . import qmp

Sink = Callable[[bytes], object]
QUIT_SECONDS = 5

# The QEMU options that use each channel's chardev.  The channel 'log' has
# none: it is QEMU's standard output and error.
_ATTACH = {
    'console': ['-device', 'spapr-vty,chardev=console,reg=0x30000000'],
    'agent': ['-device', 'spapr-vty,chardev=agent,reg=0x30001000'],
    'files': ['-device', 'spapr-vty,chardev=files,reg=0x30002000'],
    'timeline': ['-device', 'ib-timeline,chardev=timeline'],
    'qmp': ['-mon', 'qmp,mode=control'],
    'replay': ['-qtest', 'chardev:replay'],
}


class Process:
    """Starts QEMU with its CPUs stopped, and relays its output on a thread.

    The thread keeps QEMU from blocking while the caller waits on another
    machine.  If several channels have output, it is delivered in the order of
    `sinks`.  What QEMU wrote to a channel before a message of QMP is delivered
    before that message, if the channel comes first.
    """

    def __init__(self, images: Mapping[str, bytes],
                 make_command: Callable[[Mapping[str, str]], list[str]],
                 options: Sequence[str], sinks: Mapping[str, Sink],
                 on_exit: Callable[[int], object],
                 qmp_socket: Path | str | None) -> None:
        """make_command() gets a path for each image; `options` come last.

        Each sink gets the output of the channel that it is named after, and
        on_exit() gets QEMU's status.  qmp_socket is the user's QMP socket.
        """
        self._sinks = dict(sinks)
        self._on_exit = on_exit
        self._qmp_socket = qmp_socket
        if self._qmp_socket and os.path.lexists(self._qmp_socket):
            # QEMU would delete the existing file.
            raise Error(Status.USAGE, f'{self._qmp_socket} already exists')

        with (contextlib.ExitStack() as child_files,
              contextlib.ExitStack() as own_files):
            fds, image_paths = [], {}
            for name, data in images.items():
                file = child_files.enter_context(
                    open(os.memfd_create(name), 'wb'))
                file.write(data)
                file.flush()
                fds.append(file.fileno())
                image_paths[name] = f'/dev/fd/{file.fileno()}'
            command = [*make_command(image_paths), '-S']

            self._sockets, ends = {}, {}
            for name in sinks:
                own_end, child_end = socket.socketpair()
                self._sockets[name] = own_files.enter_context(own_end)
                ends[name] = child_files.enter_context(child_end).fileno()
                if name in _ATTACH:
                    fds.append(ends[name])
                    command += ['-chardev',
                                f'socket,id={name},fd={ends[name]}',
                                *_ATTACH[name]]

            try:
                self._qemu, self._thread = host.start(
                    [*command, *options], 'TERM', self._serve,
                    stdout=ends['log'], stderr=ends['log'], pass_fds=fds)
            except (OSError, ValueError) as error:
                raise Error(Status.QEMU,
                            f'cannot start QEMU: {error}') from error
            self._cleanup = own_files.pop_all()

    def _serve(self, qemu: host.Child) -> None:
        try:
            self._relay()
        except BaseException:
            qemu.kill()
            raise
        finally:
            self._on_exit(qemu.wait())

    def _relay(self) -> None:
        with selectors.DefaultSelector() as selector:
            for name, channel in self._sockets.items():
                selector.register(channel, selectors.EVENT_READ, name)
            while channels := selector.get_map():
                ready = {key.data for key, _ in selector.select()}
                if 'qmp' in ready:
                    ready = {key.data for key in channels.values()}
                received = [(name, self._receive(name)) for name
                            in reversed(self._sockets) if name in ready]
                for name, data in reversed(received):
                    if data:
                        self._sinks[name](data)
                    elif data is not None:
                        selector.unregister(self._sockets[name])

    def _receive(self, channel: str) -> bytes | None:
        """b'' at the channel's end; None if it has nothing now."""
        try:
            return self._sockets[channel].recv(1 << 18, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b''

    def redirect(self, monitor: Sink,
                 on_exit: Callable[[int], object]) -> None:
        """Replace the receivers of QMP's output and of the exit status."""
        self._sinks['qmp'] = monitor
        self._on_exit = on_exit

    def send(self, channel: str, data: bytes) -> bytes:
        """Send as much as fits without blocking, and return the rest."""
        try:
            sent = self._sockets[channel].send(data, socket.MSG_DONTWAIT)
        except (BlockingIOError, ConnectionError):
            sent = 0
        return data[sent:]

    def close(self, kill: bool = False, timeout: float = QUIT_SECONDS) -> None:
        """Kill a QEMU that has not quit within `timeout` seconds."""
        if kill:
            self._qemu.kill()
        # Quit through QMP, as QEMU would print a message about SIGTERM.
        # qmp_capabilities may not have been sent yet.
        self.send('qmp', qmp.request('qmp_capabilities', {})
                  + qmp.request('quit', {}))
        try:
            self._qemu.wait(timeout)
        except subprocess.TimeoutExpired:
            self._qemu.kill()
            self._qemu.wait()
        self._thread.join(5 if kill else None)
        self._cleanup.close()
        if self._qmp_socket and self._qemu.returncode:
            with contextlib.suppress(OSError):
                os.unlink(self._qmp_socket)
