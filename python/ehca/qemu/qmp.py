# SPDX-License-Identifier: GPL-2.0-or-later
"""Encode QMP commands, parse a monitor's output, or run a single command."""

import collections
import itertools
import json
import re
import socket
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import Error, Status

# The human monitor has no status, and starts its refusals with these words.
_REFUSAL = re.compile(r'Error: |unknown command|Try "help |invalid |'
                      r'[\w ]+: extraneous characters')


def request(command: str, arguments: Mapping[str, Any],
            **members: int) -> bytes:
    return json.dumps({'execute': command, 'arguments': arguments,
                       **members}).encode() + b'\n'


def monitor_result(line: str, output: str) -> str:
    """The output of a command of the human monitor, unless it was refused."""
    output = output.replace('\r', '')
    if any(map(_REFUSAL.match, output.splitlines()[:2])):
        raise Error(Status.FAILED, f'{line}: {output.strip()}')
    return output


def result(command: str, reply: Mapping[str, Any]) -> Any:
    if 'error' in reply:
        raise Error(Status.FAILED, f"{command}: {reply['error']['desc']}")
    return reply['return']


def call(path: str, command: str, arguments: Mapping[str, Any]) -> Any:
    """Connect to a running QEMU and run one command."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(path)
            connection.sendall(request('qmp_capabilities', {})
                               + request(command, arguments))
            with connection.makefile('rb') as lines:
                replies = (message for message in map(json.loads, lines)
                           if 'return' in message or 'error' in message)
                next(replies)
                return result(command, next(replies))
    except (OSError, ValueError, TypeError, StopIteration) as error:
        cause = getattr(error, 'strerror', None) or str(error)
        raise Error(Status.QEMU, f'{path}: no answer from QEMU: '
                    f"{cause or 'connection closed'}") from error


class Monitor:
    """Parses a QMP monitor's output: keeps replies and counts events."""

    def __init__(self, on_event: Callable[[str, Any], object]) -> None:
        # By the ID of each command that is waited for: None, or its reply
        self.replies: dict[int, Any] = {}
        self._ids = itertools.count(1)
        self.events: collections.Counter[str] = collections.Counter()
        self.stopped_by_checker = False
        # Whether the guest, and not the host, caused the last shutdown.
        self.guest_shut_down = False
        self._on_event = on_event
        self._last_event = ''
        self._pending = b''

    @property
    def stopped(self) -> bool:
        return self.events['STOP'] >= self.events['RESUME']

    def expect_reply(self) -> int:
        """Return an ID for a command, whose reply is then kept."""
        number = next(self._ids)
        self.replies[number] = None
        return number

    def continue_from(self, other: 'Monitor') -> None:
        """Use no ID that the other monitor has used."""
        self._ids = itertools.count(next(other._ids))

    def expect_stop(self) -> None:
        """Do not attribute the next STOP event to the checker."""
        self._last_event = ''

    def reset(self) -> None:
        """Discard a partial message, because another QEMU takes over."""
        self._pending = b''

    def feed(self, data: bytes) -> None:
        *lines, self._pending = (self._pending + data).split(b'\n')
        for message in map(json.loads, lines):
            if 'event' in message:
                self._got_event(message['event'], message.get('data'))
            elif message.get('id') in self.replies:
                self.replies[message['id']] = message

    def _got_event(self, event: str, data: Any) -> None:
        self.events[event] += 1
        if event == 'RESUME':
            self.stopped_by_checker = False
        elif event == 'STOP' and self._last_event.endswith('_RULE_BROKEN'):
            self.stopped_by_checker = True
        elif event == 'SHUTDOWN':
            self.guest_shut_down = data['guest']
        self._last_event = event
        self._on_event(event, data)
