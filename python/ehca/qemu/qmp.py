# SPDX-License-Identifier: GPL-2.0-or-later
"""Encode QMP commands, parse a monitor's output, or run a single command."""

import collections
import json
import socket
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import Error, Status


def request(command: str, arguments: Mapping[str, Any]) -> bytes:
    return json.dumps({'execute': command,
                       'arguments': arguments}).encode() + b'\n'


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
    except (OSError, ValueError, StopIteration) as error:
        cause = getattr(error, 'strerror', None) or str(error)
        raise Error(Status.QEMU, f'{path}: no answer from QEMU: '
                    f"{cause or 'connection closed'}") from error


class Monitor:
    """Parses a QMP monitor's output: queues replies and counts events."""

    def __init__(self, on_event: Callable[[str], object]) -> None:
        self.replies: collections.deque[Any] = collections.deque()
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
            elif 'QMP' not in message:
                self.replies.append(message)

    def _got_event(self, event: str, data: Any) -> None:
        self.events[event] += 1
        if event == 'RESUME':
            self.stopped_by_checker = False
        elif event == 'STOP' and self._last_event == 'EHCA_RULE_BROKEN':
            self.stopped_by_checker = True
        elif event == 'SHUTDOWN':
            self.guest_shut_down = data['guest']
        self._last_event = event
        self._on_event(event)
