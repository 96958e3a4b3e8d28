# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's end of guest/linux/programs/ehca-agent.c."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..config import Config
from ..errors import Error, Status

STDOUT, STDERR, EXIT = b'O', b'E', b'X'

# The shell commands that complete a guest's boot.
PANIC_ON_OOPS = 'echo 1 >/proc/sys/kernel/panic_on_oops'
LOAD_MODULES, WAIT_FOR_PORTS = 'load-modules', 'wait-for-ports'
START_IPOIB, WAIT_FOR_DISKS = 'start-ipoib', 'wait-for-disks'
# For a guest whose idle time is skipped
WAIT_BRIEFLY = f'{WAIT_FOR_PORTS} 5'
# These make the agent stop and resume its reading of a command's output.
PAUSE, RESUME = b'-', b'+'

_HEADER = re.compile(rb'([RHOEX])([0-9a-f]{4})')
# Linux's limit on one argument of a program (MAX_ARG_STRLEN), less the NUL.
MAX_COMMAND = 128 * 1024 - 1
# What a queued reply counts for, besides its data
_REPLY_COST = 128


def start_commands(config: Config) -> list[str]:
    """The commands that Guest runs after each boot."""
    commands = [PANIC_ON_OOPS, *([WAIT_FOR_DISKS] if config.disks else [])]
    if config.load_modules:
        commands += [LOAD_MODULES, WAIT_FOR_PORTS]
        if config.interface:
            commands.append(START_IPOIB)
    return commands


def scripted_commands(config: Config) -> list[str]:
    """Every command of a deterministic Linux guest; none for other guests."""
    if config.kernel is None or not config.deterministic:
        return []
    return [*start_commands(config), *config.commands]


def request(command: str) -> bytes:
    """Encode a shell command for the agent."""
    data = command.encode(errors='surrogateescape')
    if len(data) > MAX_COMMAND:
        raise Error(Status.USAGE, 'a command must be text of under 128 KiB')
    if b'\0' in data:
        raise Error(Status.USAGE, 'a command must be text, and this has a '
                    'NUL byte; if it is UTF-16, save it as UTF-8')
    return data.hex().encode() + b'\n'


class Reply(NamedTuple):
    """A command's output, or with the kind EXIT its status in `number`."""

    kind: bytes
    number: int
    data: bytes


class Replies:
    """Parses the agent's output into `queue`, and counts its starts.

    A start empties the queue, unless `over_boots` is set.
    """

    def __init__(self, over_boots: bool = False) -> None:
        self.starts = 0
        self.queue: collections.deque[Reply] = collections.deque()
        # About how many bytes the queue takes
        self.backlog = 0
        self._over_boots = over_boots
        self._pending = b''

    def pop(self) -> Reply:
        self.backlog -= _REPLY_COST + len(self.queue[0].data)
        return self.queue.popleft()

    def clear(self) -> None:
        self.queue.clear()
        self.backlog = 0

    def reset(self) -> None:
        """Discard a partial reply, because the guest was reset."""
        self._pending = b''

    def feed(self, data: bytes) -> None:
        self._pending += data
        while header := _HEADER.search(self._pending):
            kind, number = header[1], int(header[2], 16)
            end = header.end() + (number if kind in (STDOUT, STDERR) else 0)
            if end > len(self._pending):
                self._pending = self._pending[header.start():]
                return
            if kind == b'R':
                self.starts += 1
                if not self._over_boots:
                    self.clear()
            elif kind != b'H':
                self.queue.append(
                    Reply(kind, number, self._pending[header.end():end]))
                self.backlog += _REPLY_COST + end - header.end()
            self._pending = self._pending[end:]
        # Of anything else, only the start of a header is of use.
        self._pending = self._pending[-4:]


class Script:
    """Tracks the commands that a deterministic guest has in its initramfs.

    A command sent from the host would arrive at no fixed time.  So the guest
    runs these one after the other and powers off, while the launcher reads the
    replies at its own pace.
    """

    def __init__(self, commands: Sequence[str]) -> None:
        self._commands = commands
        self._expected = 0
        self._ended = 0
        self._replies = Replies()

    def expect(self, wanted: str) -> None:
        """Advance to the next command, and raise unless it is `wanted`."""
        if self._expected == len(self._commands):
            raise Error(Status.USAGE, 'a deterministic guest runs only the '
                        'commands in its Config, and none is left')
        command = self._commands[self._expected]
        if wanted != command:
            raise Error(Status.USAGE, 'the next command of this '
                        f'deterministic guest is {command!r}')
        self._expected += 1

    def feed(self, data: bytes) -> None:
        self._replies.feed(data)
        while self._replies.queue:
            if self._replies.pop().kind == EXIT:
                self._ended += 1

    @property
    def finished(self) -> bool:
        return self._ended == len(self._commands)
