# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands of a deterministic guest, which it has before it boots.

A command sent from the host would arrive at no fixed time.  So the guest runs
these one after the other and turns itself off, while the launcher reads the
replies at its own pace.
"""

from collections.abc import Sequence

from . import agent
from .errors import Error, Status


class Script:
    def __init__(self, commands: Sequence[str]) -> None:
        self._commands = commands
        self._asked = 0
        self._ended = 0
        self._replies = agent.Replies()

    def ask(self, wanted: str) -> None:
        """Raise unless the next reply is the one to this command."""
        if self._asked == len(self._commands):
            raise Error(Status.USAGE, 'a deterministic guest runs only the '
                        'commands in its Config, and none is left')
        command = self._commands[self._asked]
        if wanted != command:
            raise Error(Status.USAGE, 'the next command of this '
                        f'deterministic guest is {command!r}')
        self._asked += 1

    def feed(self, data: bytes) -> None:
        self._replies.feed(data)
        while self._replies.queue:
            self._ended += self._replies.queue.popleft()[0] == agent.EXIT

    @property
    def finished(self) -> bool:
        return self._ended == len(self._commands)
