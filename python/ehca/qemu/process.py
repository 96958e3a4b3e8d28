# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU process that ends with this process and uses no temporary files.

Its images are memfds and its channels are socket pairs or pipes, so there is
nothing to remove even if this process is killed.
"""

import contextlib
import fcntl
import os
import selectors
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .. import host
from ..errors import Error, Status
from ..hardware import PSERIES, Platform
from . import qmp

Sink = Callable[[bytes], object]
QUIT_SECONDS = 5

_PIPE_SIZE = 1 << 18
# The channels of the guest's terminals, in the order of Platform.terminals
_TERMINALS = ('console', 'agent', 'files')
# The QEMU options that use each other channel's chardev.  The channel 'log'
# has none: it is QEMU's standard output and error.
_ATTACH = {
    'timeline': ['-device', 'ib-timeline,chardev=timeline'],
    'qmp': ['-mon', 'qmp,mode=control'],
    'replay': ['-qtest', 'chardev:replay'],
}


class _End(NamedTuple):
    """The descriptors at one end of a channel."""

    input: int
    output: int


def _sockets() -> tuple[_End, _End]:
    own, child = (each.detach() for each in socket.socketpair())
    return _End(own, own), _End(child, child)


def _pipes() -> tuple[_End, _End]:
    """For a UART, which writes single bytes: 300 of them fill a socket."""
    (own_input, child_output), (child_input, own_output) = os.pipe(), os.pipe()
    # A user's pipes have a limit on their total size.
    with contextlib.suppress(PermissionError):
        fcntl.fcntl(own_input, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    return _End(own_input, own_output), _End(child_input, child_output)


def _channel_options(name: str, end: _End) -> list[str]:
    chardev = (f'socket,id={name},fd={end.input}' if end.input == end.output
               else f'file,id={name},path=/dev/fd/{end.output},'
                    f'input-path=/dev/fd/{end.input}')
    return ['-chardev', chardev, *_ATTACH.get(name, ())]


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
                 qmp_socket: Path | str | None,
                 platform: Platform = PSERIES) -> None:
        """make_command() gets a path for each image; `options` come last.

        An empty image can get its contents from fill().

        Each sink gets the output of the channel that it is named after, and
        on_exit() gets QEMU's status.  qmp_socket is the user's QMP socket.
        """
        self._sinks = dict(sinks)
        self._on_exit = on_exit
        self._qmp_socket = qmp_socket
        self._empty_images: dict[str, BinaryIO] = {}
        if self._qmp_socket and os.path.lexists(self._qmp_socket):
            # QEMU would delete the existing file.
            raise Error(Status.USAGE, f'{self._qmp_socket} already exists')

        with (contextlib.ExitStack() as child_files,
              contextlib.ExitStack() as own_files):
            fds, image_paths = [], {}
            for name, data in images.items():
                file = host.memory_file(name, data)
                (child_files if data else own_files).enter_context(file)
                if not data:
                    self._empty_images[name] = file
                fds.append(file.fileno())
                image_paths[name] = f'/dev/fd/{file.fileno()}'
            command = [*make_command(image_paths), '-S']

            self._channels: dict[str, _End] = {}
            ends = {}
            for name in sinks:
                is_uart = platform.has_uarts and name in _TERMINALS
                own, ends[name] = _pipes() if is_uart else _sockets()
                self._channels[name] = own
                for fd in set(own):
                    own_files.callback(os.close, fd)
                    os.set_blocking(fd, False)
                for fd in set(ends[name]):
                    child_files.callback(os.close, fd)
                if name != 'log':
                    fds += ends[name]
                    command += _channel_options(name, ends[name])
            for name, (option, value) in zip(_TERMINALS, platform.terminals):
                if name in sinks:
                    command += [option, value.format(name)]

            try:
                self._qemu, self._thread = host.start(
                    [*command, *options], 'TERM', self._serve,
                    stdout=ends['log'].output, stderr=ends['log'].output,
                    pass_fds=fds)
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
            for name, channel in self._channels.items():
                selector.register(channel.input, selectors.EVENT_READ, name)
            while channels := selector.get_map():
                ready = {key.data for key, _ in selector.select()}
                if 'qmp' in ready:
                    ready = {key.data for key in channels.values()}
                received = [(name, self._receive(name)) for name
                            in reversed(self._channels) if name in ready]
                for name, data in reversed(received):
                    if data:
                        self._sinks[name](data)
                    elif data is not None:
                        selector.unregister(self._channels[name].input)

    def _receive(self, channel: str) -> bytes | None:
        """b'' at the channel's end; None if it has nothing now."""
        try:
            return os.read(self._channels[channel].input, _PIPE_SIZE)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b''

    def fill(self, image: str, data: bytes) -> None:
        """Write an empty image, which QEMU must not have read yet."""
        with self._empty_images.pop(image) as file:
            file.write(data)

    def redirect(self, monitor: Sink,
                 on_exit: Callable[[int], object]) -> None:
        """Replace the receivers of QMP's output and of the exit status."""
        self._sinks['qmp'] = monitor
        self._on_exit = on_exit

    def send(self, channel: str, data: bytes) -> bytes:
        """Send as much as fits without blocking, and return the rest."""
        try:
            sent = os.write(self._channels[channel].output, data)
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
        # No later call may use a descriptor whose number has been reused.
        self._channels = dict.fromkeys(self._channels, _End(-1, -1))
        self._cleanup.close()
        if self._qmp_socket and self._qemu.returncode:
            with contextlib.suppress(OSError):
                os.unlink(self._qmp_socket)
