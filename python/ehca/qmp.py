# SPDX-License-Identifier: GPL-2.0-or-later
"""QMP's messages, and a client for one command."""

import json
import socket
from collections.abc import Mapping
from typing import Any

from .errors import Error, Status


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
