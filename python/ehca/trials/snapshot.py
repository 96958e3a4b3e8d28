# SPDX-License-Identifier: GPL-2.0-or-later
"""A paused QEMU that can be run on and forked; see hw/rdma/debug/fork.c.

Its outputs are files in memory, so that no thread has to relay them.  QEMU
opens each of this process's files by its path in /proc.
"""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple, Self

from .. import host
from ..coverage.counters import Pages
from ..errors import Error, Status
from ..launch import Launch
from ..qemu import qmp

_OUTPUTS = ('console', 'agent', 'log')
_TICK_SECONDS = 0.25
# A run has a limit on its instructions, so only a QEMU that is stuck itself
# is silent for this long.
_STUCK_SECONDS = 600
_LOG_TAIL = 2000


class Clock(NamedTuple):
    """The guest's nanoseconds and instructions since its start"""

    time: int
    instructions: int


class Crash(Error):
    """QEMU has ended by itself."""


class NoSnapshots(Error):
    """QEMU's options keep it from being forked."""


class Snapshot:
    """Get one from boot() or fork(), and close it.  Its forks end with it.

    Each wait calls check(), which may raise.
    """

    def __init__(self, pages: Pages | None, check: Callable[[], None]) -> None:
        self._pages, self._check = pages, check
        self._lock = threading.Lock()
        self._cleanup = contextlib.ExitStack()
        self._files = {name: self._cleanup.enter_context(
            host.memory_file(name)) for name in _OUTPUTS}
        if pages:
            self._files['counts'] = self._cleanup.enter_context(
                pages.new_counts())
        for name, own in ('requests', 1), ('replies', 0):
            ends = os.pipe()
            os.close(ends[1 - own])
            self._files[name] = self._cleanup.enter_context(
                open(ends[own], 'wb' if own else 'rb', buffering=0))
        # What the machine had printed before it was forked
        self._inherited = dict.fromkeys(_OUTPUTS, b'')
        # The machines that it descends from
        self.ancestors: list[Snapshot] = []
        self._monitor = qmp.Monitor(self._got_event)
        # The name and the data of each of QMP's events since the start
        self.events: list[tuple[str, Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def _path(self, name: str) -> str:
        return host.path_of(self._files[name])

    def _got_event(self, event: str, data: Any) -> None:
        if event not in ('STOP', 'RESUME'):
            self.events.append((event, data))

    def _options(self, launch: Launch) -> list[str]:
        options = ['-S', '-action', 'reboot=shutdown']
        for name, (option, value) in zip(('console', 'agent'),
                                         launch.platform.terminals):
            options += ['-chardev', f'file,id={name},path={self._path(name)}',
                        option, value.format(name)]
        return [*options, '-chardev', 'file,id=qmp,path=/dev/stdin,'
                f"input-path={self._path('requests')}",
                '-device', 'ib-fork-monitor,chardev=qmp',
                *(self._pages.options(self.counts) if self._pages else ()),
                *launch.config.qemu_args]

    def _start(self, command: Sequence[str]) -> None:
        # QEMU has the pipe of the replies from its start, so that its end
        # always shows there.  Until it reads requests, the pipe holds them.
        self._cleanup.enter_context(open(self._path('requests'), 'rb'))
        with open(self._path('replies'), 'wb') as replies:
            try:
                qemu, _ = host.start(
                    command, 'KILL', subprocess.Popen.wait, stdin=replies,
                    stdout=self._files['log'], stderr=self._files['log'])
            except (OSError, ValueError) as error:
                raise Error(Status.QEMU,
                            f'cannot start QEMU: {error}') from error
        self._cleanup.callback(qemu.wait)
        self._cleanup.callback(qemu.kill)

    @classmethod
    def boot(cls, launch: Launch, pages: Pages | None,
             check: Callable[[], None]) -> Self:
        """A deterministic machine that has not yet run."""
        snapshot = cls(pages, check)
        with contextlib.ExitStack() as images, contextlib.ExitStack() as undo:
            undo.enter_context(snapshot)
            paths = {name: host.path_of(images.enter_context(
                host.memory_file(name, data)))
                for name, data in launch.run_images().items()}
            snapshot._start([*launch.run_command(paths),
                             *snapshot._options(launch)])
            snapshot.qmp('qmp_capabilities')
            # QEMU reads the last of the images, the symbols, for this.
            snapshot.qmp('x-ib-watch-linux', memory=False, sleeps=True)
            undo.pop_all()
        return snapshot

    def fork(self) -> Self:
        """The copy counts the coverage anew.  Any thread may call this."""
        child = type(self)(self._pages, self._check)
        with contextlib.ExitStack() as undo, self._lock:
            undo.enter_context(child)
            child.events = list(self.events)
            child.ancestors = [*self.ancestors, self]
            child._inherited = {name: self.output(name) for name in _OUTPUTS}
            process = os.pidfd_open(self.ask(
                NoSnapshots, Status.USAGE, 'QEMU cannot take snapshots: ',
                'x-ib-fork', files=[
                    {'parent': self._path(name), 'child': child._path(name)}
                    for name in self._files])['pid'])
            child._cleanup.callback(_kill, process)
            # The copy answers the command too.
            child._monitor.continue_from(self._monitor)
            undo.pop_all()
        return child

    def output(self, name: str) -> bytes:
        """All of 'console', 'agent' or 'log' since the machine's start"""
        descriptor = self._files[name].fileno()
        return self._inherited[name] + os.pread(
            descriptor, os.fstat(descriptor).st_size, 0)

    def tail(self, name: str, size: int) -> bytes:
        """The end of output()"""
        descriptor = self._files[name].fileno()
        own = os.pread(descriptor, size,
                       max(0, os.fstat(descriptor).st_size - size))
        return (self._inherited[name][-size:] + own)[-size:]

    @property
    def output_size(self) -> int:
        return sum(len(self._inherited[name])
                   + os.fstat(self._files[name].fileno()).st_size
                   for name in _OUTPUTS)

    @property
    def counts(self) -> BinaryIO:
        """For Pages: what has run since the boot or the fork"""
        return self._files['counts']

    def _crash(self) -> Crash:
        log = self.output('log').decode(errors='replace')[-_LOG_TAIL:]
        return Crash(Status.QEMU, f'QEMU has ended\n{log}'.rstrip())

    def _wait(self, condition: Callable[[], object]) -> None:
        replies = self._files['replies']
        watcher = select.poll()
        watcher.register(replies, select.POLLIN)
        silence = 0.0
        while not condition():
            self._check()
            before = time.monotonic()
            if not watcher.poll(1000 * _TICK_SECONDS):
                # Count little of the time for which Ctrl-Z has stopped us.
                silence += min(time.monotonic() - before, 4 * _TICK_SECONDS)
                if silence > _STUCK_SECONDS:
                    raise Crash(Status.QEMU, 'QEMU is stuck')
            elif data := replies.read(1 << 16):
                self._monitor.feed(data)
            else:
                raise self._crash()

    def qmp(self, command: str, **arguments: Any) -> Any:
        number = self._monitor.expect_reply()
        try:
            self._files['requests'].write(
                qmp.request(command, arguments, id=number))
        except BrokenPipeError as error:
            raise self._crash() from error
        self._wait(lambda: self._monitor.replies[number])
        return qmp.result(command, self._monitor.replies.pop(number))

    def ask(self, refusal: type[Error], status: Status, before: str,
            command: str, **arguments: Any) -> Any:
        """qmp(), with the given error and its first words for a refusal."""
        try:
            return self.qmp(command, **arguments)
        except Error as error:
            self._check()
            if error.status != Status.FAILED:
                raise
            raise refusal(status, before + str(error).removeprefix(
                f'{command}: ')) from error

    @property
    def clock(self) -> Clock:
        return Clock(**self.qmp('x-query-ib-clock'))

    @property
    def has_ended(self) -> bool:
        """Whether the guest has panicked, rebooted or powered off"""
        return any(name in ('SHUTDOWN', 'GUEST_PANICKED')
                   for name, _ in self.events)

    def run(self, limit: Clock) -> None:
        """Run until either part of the limit, or until the guest ends."""
        with self._lock:
            if not self.has_ended:
                stops = self._monitor.events['STOP']
                self.qmp('x-ib-run', **limit._asdict())
                self._wait(lambda: self._monitor.events['STOP'] > stops)


def _kill(process: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(process, signal.SIGKILL)
    os.close(process)
